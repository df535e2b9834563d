// Lists the rows that have a given ending, or else the start markers.
#include "sieve.cuh"

struct PickArguments {
  Sieve sieve;
  Text text;
  u32* positions;
  u32 low;  // the last token is from this to below `high`
  u32 high;
  const u16* olders;  // the tokens before it, the latest first
  u32 older_count;
  bool wants_starts;
};

INLINE bool is_wanted(const PickArguments& arguments, u32 position) {
  const u16* tokens = arguments.text.tokens;
  if (arguments.wants_starts) return position == 0 || tokens[position] == START_MARKER;
  if (position <= arguments.older_count || tokens[position - 1] - arguments.low >= arguments.high - arguments.low) return false;
  for (u32 i = 0; i < arguments.older_count; ++i) {
    if (tokens[position - 2 - i] != arguments.olders[i]) return false;
  }
  return is_row(arguments.text, position);
}

// Whether any of GLANCE positions has the right two tokens before it. With no branch, it compiles to vector code.
INLINE bool may_be_wanted(const PickArguments& arguments, u32 first) {
  if (arguments.wants_starts || first < 2) return true;
  const u16* two_before = arguments.text.tokens + first - 2;
  u16 low = arguments.low, span = arguments.high - arguments.low - 1, found = 0;
  u16 older = arguments.older_count ? arguments.olders[0] : 0, mask = arguments.older_count ? 0xFFFF : 0;
  for (int i = 0; i < GLANCE; ++i) found |= (u16(two_before[i + 1] - low) <= span) & ((two_before[i] & mask) == older);
  return found;
}

INLINE void pick_block(const PickArguments& arguments, NoShared&, int block, int) {
  auto visit = [&](u32 position, bool exists, Tally* tallies) {
    bool is_kept = exists && is_wanted(arguments, position);
    u32 place = tallies[0].place(is_kept);
    if (is_kept && arguments.sieve.is_writing) arguments.positions[place] = position;
  };
  sift(arguments.sieve, block, visit, [&](u32 first) { return may_be_wanted(arguments, first); });
}

KERNEL(pick, PickArguments, NoShared)
