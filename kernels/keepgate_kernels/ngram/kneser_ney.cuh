// Kneser-Ney's mass for every token: one thread finds a row's contexts, and then a block applies them.
#pragma once
#include "level.cuh"

struct Counts {
  const u64* unigram;  // the masses after the empty context
  const Level* levels;  // for contexts of 1 token, 2, and so on
  u32 vocabulary;
  i32 longest;
};

struct Context {
  Total total;
  u64 backoff;
  u32 first;  // of its followers
  u32 followers;
};

// The contexts of a row that training saw, from the shortest.
struct Seen {
  Context contexts[MAX_ORDER - 1];
  i32 longest;
};

INLINE void look_up(Seen& seen, const Counts& counts, const u16* tokens, u32 position) {
  u32 context = 0;
  int length = 0;
  for (; length < counts.longest; ++length) {
    const Level& level = counts.levels[length];
    u32 older = older_token(tokens, position, length);
    context = older == NO_TOKEN ? ABSENT : find(level.olders, context, older);
    if (context == ABSENT || !total_of(level, context)) break;
    u32 first = level.followers.firsts[context], end = level.followers.firsts[context + 1];
    seen.contexts[length] = {total_from(total_of(level, context)), level.backoffs[context], first, end - first};
  }
  seen.longest = length;
}

// Takes the masses after a context of `length` tokens to those after the one that is a token longer.
INLINE void apply_context(u64* masses, const u64* shorter, const Counts& counts, const Seen& seen, int length) {
  const Level& level = counts.levels[length];
  Context context = seen.contexts[length];
  FOR_EACH(token, counts.vocabulary) masses[token] = mass_product(context.backoff, shorter[token]);
  sync_block();  // a follower's mass has been scaled before another thread adds to it
  FOR_EACH(i, context.followers) {
    u32 entry = context.first + i;
    masses[level.followers.tokens[entry]] += own_mass(level, context.total, entry);
  }
  sync_block();  // the masses are whole
}

INLINE void fill_masses(u64* masses, const Counts& counts, const Seen& seen) {
  if (!seen.longest) {
    FOR_EACH(token, counts.vocabulary) masses[token] = counts.unigram[token];
    sync_block();  // the masses are whole
  }
  for (int length = 0; length < seen.longest; ++length) {
    apply_context(masses, length ? masses : counts.unigram, counts, seen, length);
  }
}
