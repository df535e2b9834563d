// The order in which a query admits cells, without a sort. A cell is two roots, so the cells at a given distance
// from a query are three rectangles of a 16 x 16 bitmap, and their order is that of the bits.
#pragma once
#include "model.cuh"

constexpr int MAX_PAIR_STEPS = 4;
constexpr int EVERY_CELL = (MAX_PAIR_STEPS + 1) * CELLS;  // a place key after all others
constexpr int PLACES = 8;

// Orders cells as the writer does: by distance from the query's cell, then by number.
INLINE int place_key(const Geometry& geometry, int query_cell, int cell) {
  return pair_steps(geometry, query_cell, cell) * CELLS + cell;
}

// A set of cells around a query. near[d] is the second roots that go with a first root d steps away.
struct Shell {
  const u64 (&rows)[3][CELL_WORDS];
  const u16 (&rings)[4];
  u64 near[3] = {};

  INLINE Shell(const Geometry& geometry, int query_cell)
      : rows(geometry.rows_at[root_at(query_cell, 4)]), rings(geometry.ring[root_at(query_cell, 0)]) {}

  INLINE u64 columns(int steps) const { return rings[least(steps, 3)] * 0x0001000100010001ull; }

  // From the cells `steps - 1` away to those `steps` away.
  INLINE void move_out(int steps) {
    near[2] = near[1];
    near[1] = near[0];
    near[0] = columns(steps);
  }

  // From the cells fewer than `steps` away to those at most `steps` away.
  INLINE void widen(int steps) {
    near[2] = near[1];
    near[1] = near[0];
    near[0] |= columns(steps);
  }

  INLINE u64 operator()(int word) const {
    u64 same = rows[0][word];
    u64 next = rows[1][word];
    return (same & near[0]) | (next & near[1]) | (~(same | next) & near[2]);
  }
};

// Calls visit(key) with the place key of each cell in the mask counted(word), in order, until it returns false.
// It starts after the key `after`.
template <class Counted, class Visit>
INLINE void walk_cells(const Geometry& geometry, Counted counted, int query_cell, int after, Visit visit) {
  Shell shell(geometry, query_cell);
  int steps = (after + 1) >> 8;
  int word = (after + 1) >> 6 & (CELL_WORDS - 1);
  for (int inner = 0; inner <= steps; ++inner) shell.move_out(inner);
  u64 waiting = shell(word) & counted(word) & ~0ull << ((after + 1) & 63);
  // One flat loop, so that the threads of a warp visit their n-th cells together.
  while (true) {
    while (!waiting) {
      word = (word + 1) & (CELL_WORDS - 1);
      if (word == 0) {
        if (++steps > MAX_PAIR_STEPS) return;
        shell.move_out(steps);
      }
      waiting = shell(word) & counted(word);
    }
    if (!visit(steps * CELLS + word * 64 + lowest_bit(waiting))) return;
    waiting &= waiting - 1;
  }
}

// Eight place keys, in order.
struct alignas(16) Places {
  u64 low;
  u64 high;

  INLINE int operator[](int i) const { return u16((i < 4 ? low : high) >> 16 * (i & 3)); }

  INLINE void append(u64 key) {
    low = low >> 16 | high << 48;
    high = high >> 16 | key << 48;
  }
};

// The walk's next eight cells, or only the `wanted` first of them. EVERY_CELL fills the rest.
template <class Counted>
INLINE Places places_after(const Geometry& geometry, Counted counted, int query_cell, int after, int wanted = PLACES) {
  Places places = {};
  int found = 0;
  walk_cells(geometry, counted, query_cell, after, [&](int key) {
    places.append(key);
    return ++found < least(wanted, PLACES);
  });
  for (; found < PLACES; ++found) places.append(EVERY_CELL);
  return places;
}

// A cell's place, from 1, among the cells in the mask counted(word).
template <class Counted>
INLINE int place_of(const Geometry& geometry, Counted counted, int query_cell, int cell) {
  int distance = pair_steps(geometry, query_cell, cell);
  Shell nearer(geometry, query_cell);
  for (int steps = 0; steps < distance; ++steps) nearer.widen(steps);
  Shell within = nearer;
  within.widen(distance);
  int place = 1;
  UNROLL
  for (int word = 0; word < CELL_WORDS; ++word) {
    u64 earlier = word < cell >> 6 ? ~0ull : word == cell >> 6 ? (1ull << (cell & 63)) - 1 : 0;
    place += count_bits(counted(word) & (nearer(word) | (within(word) & earlier)));
  }
  return place;
}
