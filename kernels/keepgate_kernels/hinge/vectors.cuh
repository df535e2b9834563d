// The float table. Only correctly rounded operations are used, and every sum has one order, so the
// host and every card give the same bits.
#pragma once
#include "model.cuh"

constexpr int AXES = 8;
constexpr int COORDINATES = 32;  // of a token; those of absent blocks are zero
static_assert(COORDINATES == MAX_BLOCKS * AXES);

#ifdef __CUDACC__

INLINE float absolute(float x) { return fabsf(x); }
INLINE float square_root(float x) { return sqrtf(x); }
INLINE u32 bits_of(float x) { return __float_as_uint(x); }

INLINE void global_add(i32& cell, i32 value) {
  __builtin_assume(__isGlobal(&cell));  // so that the thread need not wait for an answer
  atomicAdd(&cell, value);
}

#else

INLINE float absolute(float x) { return __builtin_fabsf(x); }
INLINE float square_root(float x) { return __builtin_sqrtf(x); }
INLINE u32 bits_of(float x) { return __builtin_bit_cast(u32, x); }
INLINE void global_add(i32& cell, i32 value) { __atomic_fetch_add(&cell, value, __ATOMIC_RELAXED); }

#endif

// A hot loop is also built for AVX2, where the loader can pick by processor.
#if !defined(__CUDACC__) && defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define WIDE static __attribute__((target_clones("avx2", "default")))
#else
#define WIDE INLINE
#endif

INLINE bool is_finite(float x) { return (bits_of(x) << 1) < 0xff000000u; }

// The slope of |a - b| in a.
INLINE int slope(float a, float b) { return (a > b) - (a < b); }

// One block of one token.
struct alignas(16) Vector {
  float at[AXES];
};

struct Point {
  Vector blocks[MAX_BLOCKS];
};

// Tables are laid out by block, then token, so that neighbouring threads read neighbouring memory.
struct Table {
  const Model* model;  // the settings and frames; its codes are not kept up
  Vector* seen;        // by the forward pass; it has MAX_BLOCKS blocks
  u8* roots;           // the snapped table
};

INLINE Point point_of(const Vector* vectors, int vocabulary, int token) {
  Point point;
  UNROLL
  for (int block = 0; block < MAX_BLOCKS; ++block) point.blocks[block] = vectors[block * vocabulary + token];
  return point;
}

// The L1 distance. Each axis is summed over the blocks first, which a CPU does for all axes at once.
INLINE float distance(const Point& a, const Point& b) {
  float sums[AXES];
  for (int axis = 0; axis < AXES; ++axis) {
    auto gap = [&](int block) { return absolute(a.blocks[block].at[axis] - b.blocks[block].at[axis]); };
    sums[axis] = (gap(0) + gap(1)) + (gap(2) + gap(3));
  }
  float halves[4];
  for (int axis = 0; axis < 4; ++axis) halves[axis] = sums[axis] + sums[axis + 4];
  return (halves[0] + halves[2]) + (halves[1] + halves[3]);
}

INLINE Vector vector_of(const Geometry& geometry, int root) {
  Vector vector;
  UNROLL
  for (int axis = 0; axis < AXES; ++axis) {
    int first = axis == geometry.axis[root][0] ? geometry.component[root][0] : 0;
    vector.at[axis] = axis == geometry.axis[root][1] ? geometry.component[root][1] : first;
  }
  return vector;
}

// The nearest root in L1, ties to the lowest. A root is nearer than the origin by twice as much as the
// vector reaches toward it on its two axes, up to their length.
INLINE int nearest_root(const Geometry& geometry, const Vector& vector) {
  int nearest = 0;
  float furthest = 0;
  UNROLL
  for (int root = 0; root < ROOTS; ++root) {
    auto reach = [&](int i) {
      float along = vector.at[geometry.axis[root][i]];
      return least(greatest(geometry.component[root][i] < 0 ? -along : along, 0.f), 2.f);
    };
    float reached = reach(0) + reach(1);
    if (reached > furthest) {
      furthest = reached;
      nearest = root;
    }
  }
  return nearest;
}
