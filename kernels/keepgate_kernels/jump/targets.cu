// Counts the rows of each target, and gives each row a key that sorts it by its target.
#include "layout.cuh"
#include "warp.cuh"

struct TargetsArguments {
  Rows rows;
  u64* keys;  // the target, and then the row's number in 32 bits
  i64* counts;
};

INLINE void targets_block(const TargetsArguments& arguments, NoShared&, int block, int blocks) {
  const Rows& rows = arguments.rows;
  FOR_EACH_IN_GRID(row, rows.count, block, blocks) {
    u64 target = rows.tokens[rows.positions[row]];
    arguments.keys[row] = target << 32 | row;
    if (int count = merge_equal(target)) global_add(arguments.counts[target], count);
  }
}

KERNEL(targets, TargetsArguments, NoShared)
