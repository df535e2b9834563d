// A team is the blocks that work on one run. They must all be resident at once (a cooperative launch).
#pragma once
#include "portable.cuh"

constexpr i64 HALT_VOTE = 1ll << 48;

// Meetings alternate between two counters: a block can be one meeting ahead of another, never two.
struct Barrier {
  i64* arrivals;  // two, zero at launch
  int size;
  i64 meetings = 0;

  // Waits for the team, after which each block sees what the others wrote. `halting` is in shared
  // memory: it goes in as this block's wish to halt, and comes out as whether any block wished it.
  INLINE void meet(bool& halting) {
    sync_block();  // the block has finished its share
    if (size == 1) return;
    i64& counter = arrivals[meetings & 1];
    i64 expected = (meetings++ >> 1) * size + size;
    ONE_THREAD {
      release_fence();
      global_add(counter, halting ? HALT_VOTE + 1 : 1);
      i64 seen;
      while (((seen = global_load(counter)) & (HALT_VOTE - 1)) < expected) spin_pause();
      acquire_fence();
      halting = seen >= HALT_VOTE;
    }
    sync_block();  // the team has arrived, and every thread sees its vote
  }

  // Atomic across the team. It returns the old value. A lone block on the host pays for no lock.
  INLINE i32 add(i32& cell, i32 value) const {
#ifndef __CUDACC__
    if (size > 1) return __atomic_fetch_add(&cell, value, __ATOMIC_RELAXED);
#endif
    return atomic_add(cell, value);
  }

  INLINE void raise(u64& cell, u64 value) const {
    u64 known = global_load(reinterpret_cast<i64&>(cell));
#ifndef __CUDACC__
    while (size > 1 && known < value) {
      if (__atomic_compare_exchange_n(&cell, &known, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return;
    }
#endif
    if (known < value) atomic_max(cell, value);
  }
};
