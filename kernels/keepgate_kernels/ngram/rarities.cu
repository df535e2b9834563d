// How many entries of the lists have each of the counts 1 to RARE, from which the discounts are estimated.
#include "lists.cuh"

constexpr int RARE = 4;

struct RaritiesArguments {
  Lists lists;
  i64* found;
  u32 entries;
};

INLINE void rarities_block(const RaritiesArguments& arguments, NoShared&, int block, int blocks) {
  u32 found[RARE] = {};
  FOR_EACH_IN_GRID(entry, arguments.entries, block, blocks) {
    u32 count = arguments.lists.before[entry + 1] - arguments.lists.before[entry];
    UNROLL
    for (int i = 0; i < RARE; ++i) found[i] += count == i + 1;
  }
  UNROLL
  for (int i = 0; i < RARE; ++i) {
    u64 total = warp_sum(found[i]);
    if (lane_index() == 0) global_add(arguments.found[i], total);
  }
}

KERNEL(rarities, RaritiesArguments, NoShared)
