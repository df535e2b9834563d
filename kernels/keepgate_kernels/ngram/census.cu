// Counts a text's rows by the token before each, and by how few tokens of its document come before it.
#include "text.cuh"

struct CensusArguments {
  Text text;
  u32* by_token;  // for each block, a count for each token
  u32* by_depth;  // for each block, a count for each depth below MAX_ORDER
  u32 vocabulary;
};

INLINE void census_block(const CensusArguments& arguments, NoShared&, int block, int blocks) {
  const Text& text = arguments.text;
  u32* by_token = arguments.by_token + u64(block) * arguments.vocabulary;
  FOR_EACH_IN_GRID(position, text.count, block, blocks) {
    if (is_row(text, position)) atomic_add(by_token[text.tokens[position - 1]], 1u);
    if (position > 0 && text.tokens[position] != START_MARKER) continue;
    for (int depth = 1; depth < MAX_ORDER && position + depth < text.count; ++depth) {
      if (text.tokens[position + depth] == START_MARKER) break;
      if (is_row(text, position + depth)) atomic_add(arguments.by_depth[block * MAX_ORDER + depth], 1u);
    }
  }
}

KERNEL(census, CensusArguments, NoShared)
