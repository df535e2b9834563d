// A corpus on the device, and a set of its rows that have each been matched to a context.
#pragma once
#include "warp.cuh"

constexpr int MAX_ORDER = 11;
constexpr int START_MARKER = 0;

struct Text {
  const u16* tokens;
  const u8* is_target;  // a bit for each token, the lowest first
  u32 count;
};

INLINE bool is_row(const Text& text, u32 position) {
  return position > 0 && text.is_target[position >> 3] >> (position & 7) & 1 && text.tokens[position] != START_MARKER;
}

// Whether the `length` tokens before this position are all that its document has before it.
INLINE bool reaches_start(const u16* tokens, u32 position, int length) {
  return length > 0 && (position == u32(length) || tokens[position - length] == START_MARKER);
}

struct Cursor {
  u32* positions;
  u32* contexts;  // each row's, as its number among those of this length
  u32 count;
  i32 length;  // of the contexts
};
