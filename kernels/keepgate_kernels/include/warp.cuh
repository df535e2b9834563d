// What the threads of a warp do together, and arithmetic wider than a word. On the host a warp is one thread.
#pragma once
#include "portable.cuh"

constexpr int CUDA_WARP = 32;

#ifdef __CUDACC__

constexpr int WARP = CUDA_WARP;
constexpr u32 WHOLE_WARP = ~0u;

// A bit for each thread of the warp. All of them must call this, and each of the `warp` functions.
INLINE u32 ballot(bool flag) { return __ballot_sync(WHOLE_WARP, flag); }

INLINE u64 warp_sum(u64 value) {
  UNROLL
  for (int apart = WARP >> 1; apart; apart >>= 1) value += __shfl_xor_sync(WHOLE_WARP, value, apart);
  return value;
}

INLINE u64 warp_max(u64 value) {
  UNROLL
  for (int apart = WARP >> 1; apart; apart >>= 1) value = greatest(value, __shfl_xor_sync(WHOLE_WARP, value, apart));
  return value;
}

INLINE void sync_warp() { __syncwarp(); }

INLINE int warp_min(int value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(WHOLE_WARP, value);
#else
  return ~u32(warp_max(~(u32(value) ^ 1u << 31))) ^ 1u << 31;
#endif
}

INLINE u64 warp_least(u64 value) {
  constexpr u32 SIGN = 1u << 31;
  u32 high = warp_min(u32(value >> 32) ^ SIGN) ^ SIGN;
  u32 low = warp_min((value >> 32 == high ? u32(value) : ~0u) ^ SIGN) ^ SIGN;
  return u64(high) << 32 | low;
}

// The union of the bits of the threads before this one.
INLINE u32 warp_bits_before(u32 bits) {
  int lane = threadIdx.x & (WARP - 1);
  UNROLL
  for (int apart = 1; apart < WARP; apart <<= 1) bits |= __shfl_sync(WHOLE_WARP, bits, greatest(0, lane - apart));
  bits = __shfl_sync(WHOLE_WARP, bits, greatest(0, lane - 1));
  return lane ? bits : 0;
}

// Threads that arrive together with one key elect one of them. It gets their number, and the others 0.
INLINE int merge_equal(u32 key) {
  u32 equal = __match_any_sync(__activemask(), key);
  return lowest_bit(equal) == (threadIdx.x & (WARP - 1)) ? count_bits(equal) : 0;
}

INLINE int top_bit(u64 bits) { return 63 - __clzll(bits); }
INLINE u64 mul_high(u64 a, u64 b) { return __umul64hi(a, b); }

// (2^64 - 1) / divisor, for a divisor from 1 to 2^63. It is long division, since a card's own goes through floats.
INLINE u64 reciprocal_of(u64 divisor) {
  int skipped = top_bit(divisor);
  u64 rest = (1ull << skipped) - 1, quotient = 0;
  for (int bit = skipped; bit < 64; ++bit) {
    rest = 2 * rest + 1;
    bool fits = rest >= divisor;
    quotient = 2 * quotient + fits;
    if (fits) rest -= divisor;
  }
  return quotient;
}

#else

constexpr int WARP = 1;

INLINE u32 ballot(bool flag) { return flag; }
INLINE u64 warp_sum(u64 value) { return value; }
INLINE u64 warp_max(u64 value) { return value; }
INLINE void sync_warp() {}
INLINE int warp_min(int value) { return value; }
INLINE u64 warp_least(u64 value) { return value; }
INLINE u32 warp_bits_before(u32) { return 0; }
INLINE int merge_equal(u32) { return 1; }
INLINE int top_bit(u64 bits) { return 63 - __builtin_clzll(bits); }
INLINE u64 mul_high(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
INLINE u64 reciprocal_of(u64 divisor) { return ~0ull / divisor; }

#endif

constexpr int WARPS = THREADS / WARP;

INLINE int lane_index() { return thread_index() & (WARP - 1); }
INLINE int warp_index() { return u32(thread_index()) / WARP; }

// Adds every thread's value to a sum in shared memory. The whole warp must call this.
INLINE void add_from_all(u64& sum, u64 value) {
  value = warp_sum(value);
  if (lane_index() == 0 && value) atomic_add(sum, value);
}

template <class T> INLINE void max_from_all(T& most, T value) {
  value = warp_max(value);
  if (lane_index() == 0 && value) atomic_max(most, value);
}

// Divides many numbers by one, exactly.
struct Divisor {
  u64 value;
  u64 reciprocal;

  INLINE u64 divide(u64 dividend) const {
    u64 quotient = mul_high(dividend, reciprocal);  // too small by one at most
    return quotient + (dividend - quotient * value >= value);
  }
};

INLINE Divisor divisor_of(u64 value) { return {value, reciprocal_of(value)}; }

// Spreads 0 to count - 1 over every thread of a launch.
#define FOR_EACH_IN_GRID(i, count, block, blocks)                              \
  for (u64 i = grid_share(count, blocks) * (block) + thread_index(),           \
           i##_end = least<u64>(count, grid_share(count, blocks) * (block + 1)); \
       i < i##_end; i += THREADS)

INLINE u64 grid_share(u64 count, int blocks) { return divisor_of(blocks).divide(count) + 1; }

struct NoShared {};
