// Turns sorted keys into lists. A token is listed for a context if at least `fewest` keys have the two.
#include "lists.cuh"
#include "sieve.cuh"

struct GatherArguments {
  Sieve sieve;
  const u64* keys;
  Lists lists;  // `before` may be null
  u32 contexts;
  u32 fewest;
};

INLINE void gather_block(const GatherArguments& arguments, NoShared&, int block, int) {
  const Lists& lists = arguments.lists;
  const u64* keys = arguments.keys;
  u32 count = arguments.sieve.count;
  sift(arguments.sieve, block, [&](u32 item, bool exists, Tally* tallies) {
    u64 key = exists ? keys[item] : 0, previous = exists && item ? keys[item - 1] : ~0ull;
    u64 last = u64(item) + arguments.fewest - 1;
    bool opens = exists && !same_entry(key, previous) && token_in(key) != NO_TOKEN && last < count && same_entry(key, keys[last]);
    bool counts = exists && (key != previous || key & NO_TOKEN);
    u32 entry = tallies[0].place(opens), before = tallies[1].place(counts);
    if (!exists || !arguments.sieve.is_writing) return;

    for (u32 context = item ? context_in(previous) + 1 : 0; context <= context_in(key); ++context) {
      lists.firsts[context] = entry;
    }
    if (opens) lists.tokens[entry] = token_in(key);
    if (opens && lists.before) lists.before[entry] = before;
    if (item < count - 1) return;
    for (u32 context = context_in(key) + 1; context <= arguments.contexts; ++context) lists.firsts[context] = entry + opens;
    if (lists.before) lists.before[entry + opens] = before + counts;
  });
}

KERNEL(gather, GatherArguments, NoShared)
