// Keeps some of a kernel's items, in order, in two launches. Each warp has a stretch of the items. In the
// first launch it counts those that it keeps. The host sums the counts, and in the second each warp knows
// where its own go.
#pragma once
#include "text.cuh"

constexpr int TALLIES = 2;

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
template <class Visit> INLINE void sift(const Sieve& sieve, int block, Visit visit) {
  u64 warp = block * WARPS + warp_index();
  u32* stored = sieve.tallies + warp * TALLIES;
  Tally tallies[TALLIES] = {{stored[0]}, {stored[1]}};
  u32 end = least<u64>(sieve.count, (warp + 1) * sieve.stretch);
  for (u64 first = warp * sieve.stretch; first < end; first += WARP) {
    u32 item = first + lane_index();
    visit(item, item < end, tallies);
  }
  if (lane_index() == 0) stored[0] = tallies[0].total, stored[1] = tallies[1].total;
}
