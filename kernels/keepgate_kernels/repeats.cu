// Where each token last stood. It never depends on the model, so relation looks it up, once for a corpus.
#include "model.cuh"
#include "warp.cuh"

constexpr int STRETCH = 4096;

struct RepeatsArguments {
  const u16* tokens;
  u8* repeats;
  u32 count;
};

INLINE void repeats_block(const RepeatsArguments& arguments, NoShared&, int block, int blocks) {
  for (u64 first = u64(block) * STRETCH; first < arguments.count; first += u64(blocks) * STRETCH) {
    FOR_EACH(i, least<u64>(STRETCH, arguments.count - first)) {
      arguments.repeats[first + i] = repeat_gap(arguments.tokens, first + i);
    }
  }
}

KERNEL(repeats, RepeatsArguments, NoShared)
