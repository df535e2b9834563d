// One source, two devices. A kernel is a sequence of phases: FOR_EACH spreads a phase's iterations
// over a block's threads, and sync_block() ends it. On the host a block is one thread, so FOR_EACH is
// a plain loop. Code outside FOR_EACH runs on every thread of the block and must agree across them.
#pragma once

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned int;
using i32 = int;
using u64 = unsigned long long;
using i64 = long long;

constexpr int CUDA_THREADS = 256;

#ifdef __CUDACC__

constexpr int THREADS = CUDA_THREADS;
#define INLINE __forceinline__
#define GPU_INLINE INLINE
#define NO_INLINE __noinline__
#define UNROLL _Pragma("unroll")
#define UNROLL_IN_PAIRS _Pragma("unroll 2")
#define NO_UNROLL _Pragma("unroll 1")

INLINE int thread_index() { return threadIdx.x; }
INLINE void sync_block() { __syncthreads(); }
INLINE int count_bits(u64 bits) { return __popcll(bits); }
INLINE int lowest_bit(u64 bits) { return __ffsll(bits) - 1; }

// Atomic within a block. Each returns the old value.
template <class T> INLINE T atomic_add(T& cell, T value) { return atomicAdd(&cell, value); }
template <class T> INLINE T atomic_or(T& cell, T value) { return atomicOr(&cell, value); }
template <class T> INLINE T atomic_xor(T& cell, T value) { return atomicXor(&cell, value); }
template <class T> INLINE T atomic_min(T& cell, T value) { return atomicMin(&cell, value); }
template <class T> INLINE T atomic_max(T& cell, T value) { return atomicMax(&cell, value); }

// Atomic across blocks. It returns the old value.
INLINE i64 global_add(i64& cell, i64 value) { return atomicAdd(reinterpret_cast<u64*>(&cell), u64(value)); }
INLINE i64 global_load(const i64& cell) { return *static_cast<const volatile i64*>(&cell); }
// A writer's fence and a reader's. The reader's empties the multiprocessor's cache, so it has no place in a loop.
#if __CUDA_ARCH__ >= 900
INLINE void release_fence() { asm volatile("fence.release.gpu;" ::: "memory"); }
INLINE void acquire_fence() { asm volatile("fence.acquire.gpu;" ::: "memory"); }
#else
INLINE void release_fence() { __threadfence(); }
INLINE void acquire_fence() { __threadfence(); }
#endif
INLINE void spin_pause() {}

// Makes `name##_block(arguments, shared, block, blocks)` the file's one entry point.
#define KERNEL(name, Arguments, Shared)                                                  \
  extern "C" __device__ const u32 shared_bytes = sizeof(Shared);                         \
  extern "C" __global__ void __launch_bounds__(THREADS, 2) name(Arguments arguments) {   \
    extern __shared__ __align__(16) u8 memory[];                                         \
    name##_block(arguments, *reinterpret_cast<Shared*>(memory), blockIdx.x, gridDim.x);  \
  }

#else

extern "C" int usleep(unsigned microseconds);

constexpr int THREADS = 1;
#define INLINE inline __attribute__((always_inline))
#define NO_INLINE static __attribute__((noinline))
// For a large step: a call costs a CPU little, and one huge function takes four times as long to compile.
#define GPU_INLINE NO_INLINE
#define UNROLL _Pragma("GCC unroll 16")
#define UNROLL_IN_PAIRS UNROLL
#define NO_UNROLL

INLINE int thread_index() { return 0; }
INLINE void sync_block() {}
INLINE int count_bits(u64 bits) { return __builtin_popcountll(bits); }
INLINE int lowest_bit(u64 bits) { return __builtin_ctzll(bits); }

template <class T> INLINE T exchange(T& cell, T value) {
  T old = cell;
  cell = value;
  return old;
}
template <class T> INLINE T atomic_add(T& cell, T value) { return exchange<T>(cell, cell + value); }
template <class T> INLINE T atomic_or(T& cell, T value) { return exchange<T>(cell, cell | value); }
template <class T> INLINE T atomic_xor(T& cell, T value) { return exchange<T>(cell, cell ^ value); }
template <class T> INLINE T atomic_min(T& cell, T value) { return exchange(cell, value < cell ? value : cell); }
template <class T> INLINE T atomic_max(T& cell, T value) { return exchange(cell, value > cell ? value : cell); }

INLINE i64 global_add(i64& cell, i64 value) { return __atomic_fetch_add(&cell, value, __ATOMIC_RELAXED); }
INLINE i64 global_load(const i64& cell) { return __atomic_load_n(&cell, __ATOMIC_RELAXED); }
INLINE void release_fence() { __atomic_thread_fence(__ATOMIC_RELEASE); }
INLINE void acquire_fence() { __atomic_thread_fence(__ATOMIC_ACQUIRE); }
// Yielding would keep this core busy for as long as a late block waits for another.
INLINE void spin_pause() { usleep(30); }

#define KERNEL(name, Arguments, Shared)                                         \
  extern "C" void name(const Arguments* arguments, int block, int blocks) {     \
    Shared shared;                                                              \
    name##_block(*arguments, shared, block, blocks);                            \
  }

#endif

#define FOR_EACH(i, count) for (int i = thread_index(); i < int(count); i += THREADS)
// The last thread, because short phases leave it idle.
#define ONE_THREAD if (thread_index() == THREADS - 1)

template <class T> INLINE T least(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T greatest(T a, T b) { return a < b ? b : a; }
INLINE int magnitude(int x) { return x < 0 ? -x : x; }

// x / 3 for x below 98,304. A GPU divides integers through a float reciprocal, so no kernel divides.
INLINE int third(u32 x) { return (x * 43691u) >> 17; }

// x mod n, given reciprocal = (2^32 - 1) / n.
INLINE u32 wrap(u32 x, u32 n, u32 reciprocal) {
  u32 rest = x - u32((u64(x) * reciprocal) >> 32) * n;
  return rest >= n ? rest - n : rest;
}

struct alignas(16) Chunk {
  u32 words[4];
};

// Copies at least `bytes`, in whole chunks. Both sides are aligned and padded to a chunk.
INLINE void copy_chunks(void* to, const void* from, int bytes) {
  FOR_EACH(i, (bytes + 15) >> 4) static_cast<Chunk*>(to)[i] = static_cast<const Chunk*>(from)[i];
}
