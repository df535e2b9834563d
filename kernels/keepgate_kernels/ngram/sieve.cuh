// Keeps some of a kernel's items, in order, in two launches. Each warp has a stretch of the items. In the
// first launch it counts those that it keeps. The host sums the counts, and in the second each warp knows
// where its own go.
#pragma once
#include "text.cuh"

constexpr int TALLIES = 2;
constexpr int GLANCE = 32;

struct Sieve {
  u32* tallies;  // for each warp: zeros, then its counts, then the sums over the warps before it
  u32 count;
  u32 stretch;
  bool is_writing;
};

struct Tally {
  u32 total;

  // How many flags were true before this thread's. The whole warp must call this.
  INLINE u32 place(bool flag) {
    u32 flags = ballot(flag), before = total;
    total += count_bits(flags);
    return before + count_bits(flags & ((1u << lane_index()) - 1));
  }
};

// Calls visit(item, exists, tallies) on every thread of the warp, so past the last item too.
// The host has one thread, so it passes over the GLANCE items from `first` unless may_keep(first).
template <class Visit, class MayKeep> INLINE void sift(const Sieve& sieve, int block, Visit visit, MayKeep may_keep) {
  u64 warp = block * WARPS + warp_index();
  u32* stored = sieve.tallies + warp * TALLIES;
  Tally tallies[TALLIES] = {{stored[0]}, {stored[1]}};
  u32 end = least<u64>(sieve.count, (warp + 1) * sieve.stretch);
  for (u64 first = warp * sieve.stretch; first < end; first += WARP) {
    while (WARP == 1 && !(first & (GLANCE - 1)) && first + GLANCE < end && !may_keep(first)) first += GLANCE;
    u32 item = first + lane_index();
    visit(item, item < end, tallies);
  }
  if (lane_index() == 0) stored[0] = tallies[0].total, stored[1] = tallies[1].total;
}

template <class Visit> INLINE void sift(const Sieve& sieve, int block, Visit visit) {
  sift(sieve, block, visit, [](u32) { return true; });
}
