// Lists the rows that follow a token from `low` to below `high`, or else the start markers.
#include "sieve.cuh"

struct PickArguments {
  Sieve sieve;
  Text text;
  u32* positions;
  u32 low;
  u32 high;
  bool wants_starts;
};

INLINE void pick_block(const PickArguments& arguments, NoShared&, int block, int) {
  const Text& text = arguments.text;
  u32 low = arguments.low, width = arguments.high - low;
  sift(arguments.sieve, block, [&](u32 position, bool exists, Tally* tallies) {
    bool is_wanted = exists && (arguments.wants_starts ? position == 0 || text.tokens[position] == START_MARKER
                                : position > 0 && text.tokens[position - 1] - low < width && is_row(text, position));
    u32 place = tallies[0].place(is_wanted);
    if (is_wanted && arguments.sieve.is_writing) arguments.positions[place] = position;
  });
}

KERNEL(pick, PickArguments, NoShared)
