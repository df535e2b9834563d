// Which cells a query admits, without a sort. A cell is two roots, so the cells at a given distance
// from a query are three rectangles of a 16 x 16 bitmap, and their order is that of the bits.
#pragma once
#include "model.cuh"

constexpr int MAX_PAIR_STEPS = 4;
constexpr int COPIES = 3;  // a row takes at most two tokens off a code: its target and the moved one
constexpr int CODE_WORDS = 2048;
constexpr int EVERY_CELL = (MAX_PAIR_STEPS + 1) * CELLS;  // a place after all others

// Where the tokens are. It is derived from the codes, and built anew whenever they change.
struct alignas(16) Index {
  u32 held[COPIES][CODE_WORDS];  // bit `code` of held[n]: more than n tokens have that code
  u32 tokens_in[CELLS];
  u64 occupied[CELL_WORDS];
  u16 inner_columns[CELLS];  // the second roots of the inner codes in each cell
};

INLINE bool held_by_more_than(const Index& index, int code, int tokens) {
  return (index.held[tokens][code >> 5] >> (code & 31)) & 1;
}

// The model must be complete on entry; the index is on return.
INLINE void build_index(Index& index, const Model& model) {
  clear_chunks(&index, sizeof(Index));
  sync_block();  // the index is clear
  FOR_EACH(token, model.vocabulary) {
    int code = model.codes[token];
    u32 bit = 1u << (code & 31);
    atomic_add(index.tokens_in[cell_of(code)], 1u);
    for (int n = 0; n < COPIES; ++n) {
      if (!(atomic_or(index.held[n][code >> 5], bit) & bit)) break;
    }
  }
  sync_block();  // every token is marked
  FOR_EACH(cell, CELLS) {
    u32 columns = 0;
    UNROLL
    for (int word = 0; word < 8; ++word) columns |= index.held[0][cell * 8 + word];
    index.inner_columns[cell] = columns | columns >> 16;
    u32* halves = reinterpret_cast<u32*>(index.occupied);
    if (columns) atomic_or(halves[cell >> 5], 1u << (cell & 31));
  }
  sync_block();  // the index is whole
}

// What every kernel keeps in shared memory.
struct Resident {
  Geometry geometry;
  Model model;
  Index index;
};

INLINE void load_resident(Resident& resident, const Geometry& geometry, const Model& model) {
  copy_chunks(&resident.geometry, &geometry, sizeof(Geometry));
  copy_model(resident.model, model);
  sync_block();  // the model is loaded, to be indexed
  build_index(resident.index, resident.model);
}

// The occupied cells once an edit is made.
struct Occupancy {
  const Index& index;
  int left;
  int entered;
  int vacated;

  INLINE Occupancy(const Index& index, const Edit& edit)
      : index(index), left(cell_of(edit.from)), entered(cell_of(edit.to)) {
    vacated = left != entered && index.tokens_in[left] == 1 ? left : NONE;
  }

  INLINE bool changed() const { return vacated != NONE || (entered != NONE && index.tokens_in[entered] == 0); }
  INLINE int tokens_in(int cell) const { return index.tokens_in[cell] - (cell == left) + (cell == entered); }

  INLINE u64 operator()(int word) const {
    u64 cells = index.occupied[word];
    if (vacated >> 6 == word) cells &= ~(1ull << (vacated & 63));
    if (entered >> 6 == word) cells |= 1ull << (entered & 63);
    return cells;
  }
};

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

// Calls visit(cell, steps) on the admitted cells in order, until it returns false. Returns the place
// key of the last cell visited: nothing beyond that had any bearing on the walk.
template <class Visit>
INLINE int walk_cells(const Geometry& geometry, const Occupancy& occupancy, int query_cell, int kept,
                      Visit visit) {
  Shell shell(geometry, query_cell);
  int steps = -1;
  int word = CELL_WORDS - 1;
  u64 waiting = 0;
  // One flat loop, so that the threads of a warp visit their n-th cells together.
  while (true) {
    while (!waiting) {
      word = (word + 1) & (CELL_WORDS - 1);
      if (word == 0) {
        if (++steps > MAX_PAIR_STEPS) return EVERY_CELL;
        shell.move_out(steps);
      }
      waiting = shell(word) & occupancy(word);
    }
    int cell = word * 64 + lowest_bit(waiting);
    waiting &= waiting - 1;
    if (!visit(cell, steps) || --kept == 0) return steps * CELLS + cell;
  }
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

// The cell must be occupied.
INLINE bool is_admitted(const Resident& resident, int query, int cell) {
  Occupancy occupancy(resident.index, Edit{});
  return place_of(resident.geometry, occupancy, cell_of(query), cell) <= resident.model.kept_cells;
}
