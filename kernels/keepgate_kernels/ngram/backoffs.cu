// For each context of a level, the mass that its discounts and its pruned followers leave to the shorter context.
#include "level.cuh"

struct BackoffsArguments {
  Level level;
  u32 contexts;
};

INLINE void backoffs_block(const BackoffsArguments& arguments, NoShared&, int block, int blocks) {
  const Level& level = arguments.level;
  const Lists& lists = level.followers;
  FOR_EACH_IN_GRID(context, arguments.contexts, block, blocks) {
    if (!total_of(level, context)) continue;
    u32 followers[DISCOUNTS] = {};
    for (u32 entry = lists.firsts[context]; entry < lists.firsts[context + 1]; ++entry) {
      u32 count = least<u32>(lists.before[entry + 1] - lists.before[entry], DISCOUNTS);
      UNROLL
      for (int i = 0; i < DISCOUNTS; ++i) followers[i] += count == i + 1;
    }
    // The sum can pass 64 bits, so its terms' quotients and remainders are summed apart.
    Total total = total_from(total_of(level, context));
    u64 pruned = level.pruned ? level.pruned[context] : 0;
    u64 whole = pruned * total.quotient, rest = pruned * total.remainder;
    UNROLL
    for (int i = 0; i < DISCOUNTS; ++i) {
      u64 quotient = total.divisor.divide(level.discounts[i]);
      whole += followers[i] * quotient;
      rest += followers[i] * (level.discounts[i] - quotient * total.divisor.value);
    }
    level.backoffs[context] = whole + total.divisor.divide(rest);
  }
}

KERNEL(backoffs, BackoffsArguments, NoShared)
