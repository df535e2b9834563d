// For each token, the class whose usual company best explains the token's own. Ties go to the lowest class.
#include "warp.cuh"

constexpr int STRIDE = 64;

struct LikestArguments {
  const i16* profiles;  // for each token, how often it had each sort of company
  const i16* costs;     // for each class, how surprising each sort is
  u8* likest;
  u32 tokens;
  i32 classes;
  i32 width;  // how many sorts there are: a multiple of STRIDE
};

// A fixed length lets the host's compiler use vectors.
INLINE i32 dot(const i16* a, const i16* b) {
  i32 sum = 0;
  for (int i = 0; i < STRIDE; ++i) sum += a[i] * b[i];
  return sum;
}

INLINE void likest_block(const LikestArguments& arguments, NoShared&, int block, int blocks) {
  FOR_EACH_IN_GRID(token, arguments.tokens, block, blocks) {
    const i16* profile = arguments.profiles + token * arguments.width;
    u64 best = ~0ull;
    for (int number = 0; number < arguments.classes; ++number) {
      const i16* costs = arguments.costs + number * arguments.width;
      i32 cost = 0;
      for (int first = 0; first < arguments.width; first += STRIDE) cost += dot(profile + first, costs + first);
      best = least(best, u64(cost) << 8 | number);
    }
    arguments.likest[token] = u8(best);
  }
}

KERNEL(likest, LikestArguments, NoShared)
