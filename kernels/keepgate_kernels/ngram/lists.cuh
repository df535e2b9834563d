// A sorted list of tokens for each context of one length, and the keys that such lists are made from.
#pragma once
#include "text.cuh"

struct Lists {
  u32* firsts;  // where each context's list begins, and then where the last one ends
  u16* tokens;
  u32* before;  // the sum of the counts before each entry, and then of them all
};

constexpr u32 ABSENT = ~0u;

// The token's entry in the context's list, or ABSENT.
INLINE u32 find(const Lists& lists, u32 context, u16 token) {
  u32 low = lists.firsts[context], count = lists.firsts[context + 1] - low;
  if (!count) return ABSENT;
  while (count > 1) {
    u32 half = count >> 1;
    low += lists.tokens[low + half] <= token ? half : 0;
    count -= half;
  }
  return lists.tokens[low] == token ? low : ABSENT;
}

// A key is a context, a token to list, and a witness, from the top down. A token's count is the number of
// its different witnesses. NO_TOKEN as the token lists nothing, and as a witness counts every time.
constexpr int TOKEN_BITS = 17;
constexpr u32 NO_TOKEN = 1 << (TOKEN_BITS - 1);

INLINE u64 key_of(u64 context, u32 token, u32 witness) { return (context << TOKEN_BITS | token) << TOKEN_BITS | witness; }
INLINE u32 context_in(u64 key) { return key >> 2 * TOKEN_BITS; }
INLINE u32 token_in(u64 key) { return key >> TOKEN_BITS & (2 * NO_TOKEN - 1); }
INLINE bool same_entry(u64 a, u64 b) { return (a ^ b) >> TOKEN_BITS == 0; }

// The token before a row's context, if the context can grow.
INLINE u32 older_token(const u16* tokens, u32 position, int length) {
  return reaches_start(tokens, position, length) ? NO_TOKEN : tokens[position - length - 1];
}
