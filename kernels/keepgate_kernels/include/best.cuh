// The eight least keys seen, in order. Every index is a constant, so the list stays in registers.
#pragma once
#include "portable.cuh"

constexpr int BEST = 8;
constexpr int NO_KEY = 0x7fffffff;

struct Best {
  int keys[BEST] = {NO_KEY, NO_KEY, NO_KEY, NO_KEY, NO_KEY, NO_KEY, NO_KEY, NO_KEY};

  INLINE int worst() const { return keys[BEST - 1]; }

  INLINE void offer(int key) {
    if (key >= worst()) return;
    UNROLL
    for (int i = BEST - 1; i > 0; --i) keys[i] = least(keys[i], greatest(keys[i - 1], key));
    keys[0] = least(keys[0], key);
  }

  INLINE void drop_least() {
    UNROLL
    for (int i = 0; i < BEST - 1; ++i) keys[i] = keys[i + 1];
    keys[BEST - 1] = NO_KEY;
  }
};
