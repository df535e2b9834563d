// A key for each row of a cursor, to list either what follows each context or what comes before it.
#include "lists.cuh"

struct KeysArguments {
  Text text;
  Cursor cursor;
  u64* keys;
  bool lists_followers;
  bool is_longest;  // the longest grams count their occurrences, not the tokens before them
};

INLINE void keys_block(const KeysArguments& arguments, NoShared&, int block, int blocks) {
  const Cursor& cursor = arguments.cursor;
  const u16* tokens = arguments.text.tokens;
  FOR_EACH_IN_GRID(row, cursor.count, block, blocks) {
    u32 position = cursor.positions[row], context = cursor.contexts[row];
    u32 older = arguments.is_longest ? NO_TOKEN : older_token(tokens, position, cursor.length);
    arguments.keys[row] = arguments.lists_followers ? key_of(context, tokens[position], older) : key_of(context, older, 0);
  }
}

KERNEL(keys, KeysArguments, NoShared)
