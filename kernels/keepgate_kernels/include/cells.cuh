// Which tokens each cell holds, kept beside the model in shared memory.
#pragma once
#include "order.cuh"

constexpr int COPIES = 3;  // a row takes at most two tokens off a code: its target and the moved one
constexpr int CODE_WORDS = 2048;

// Where the tokens are. It is derived from the codes, a cell at a time.
struct alignas(16) Index {
  u32 held[COPIES][CODE_WORDS];  // bit `code` of held[n]: more than n tokens have that code
  u16 columns[COPIES][CELLS];    // bit `root` of columns[n]: more than n of the cell's codes end in that root
  u32 tokens_in[CELLS];
  u64 occupied[CELL_WORDS];
  Places nearest[CELLS];  // the first occupied cells for a query in this one
  u32 stale[CELLS];       // a token has left or entered the cell since it was indexed
  u32 is_reordered;       // a cell has been filled or emptied since `nearest` was made
};

INLINE bool held_by_more_than(const Index& index, int code, int tokens) {
  return (index.held[tokens][code >> 5] >> (code & 31)) & 1;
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

INLINE void index_token(Index& index, int code) {
  u32 bit = 1u << (code & 31);
  atomic_add(index.tokens_in[cell_of(code)], 1u);
  for (int n = 0; n < COPIES; ++n) {
    if (!(atomic_or(index.held[n][code >> 5], bit) & bit)) break;
  }
}

INLINE void index_columns(Index& index, int cell) {
  u32 more_than[COPIES] = {};
  UNROLL
  for (int root = 0; root < ROOTS; ++root) {
    u32 row = u16(index.held[0][cell * 8 + (root >> 1)] >> 16 * (root & 1));
    UNROLL
    for (int n = COPIES - 1; n > 0; --n) more_than[n] |= more_than[n - 1] & row;
    more_than[0] |= row;
  }
  if (!more_than[0] != !index.columns[0][cell]) {
    atomic_xor(reinterpret_cast<u32*>(index.occupied)[cell >> 5], 1u << (cell & 31));
    atomic_or(index.is_reordered, 1u);
  }
  UNROLL
  for (int n = 0; n < COPIES; ++n) index.columns[n][cell] = more_than[n];
}

// Indexes the stale cells anew. The model and `stale` must be complete on entry; the index is on return.
GPU_INLINE void refresh_index(Index& index, const Geometry& geometry, const Model& model) {
  ONE_THREAD index.is_reordered = false;
  FOR_EACH(cell, CELLS) {
    if (!index.stale[cell]) continue;
    index.tokens_in[cell] = 0;
    UNROLL
    for (int n = 0; n < COPIES; ++n) {
      Chunk* held = reinterpret_cast<Chunk*>(index.held[n]) + 2 * cell;
      held[0] = held[1] = Chunk{};
    }
  }
  sync_block();  // the stale cells are clear
  FOR_EACH(eight, (model.vocabulary + 7) >> 3) {
    Chunk codes = reinterpret_cast<const Chunk*>(model.codes)[eight];
    u32 found = 0;
    UNROLL
    for (int i = 0; i < 8; ++i) found |= index.stale[u8(codes.words[i >> 1] >> (i & 1 ? 24 : 8))] << i;
    for (; found; found &= found - 1) {
      int token = 8 * eight + lowest_bit(found);
      if (token < model.vocabulary) index_token(index, model.codes[token]);
    }
  }
  sync_block();  // their tokens are marked
  FOR_EACH(cell, CELLS) {
    if (index.stale[cell]) index_columns(index, cell);
    index.stale[cell] = false;
  }
  sync_block();  // the occupied cells are known
  if (!index.is_reordered) return;
  FOR_EACH(cell, CELLS) index.nearest[cell] = places_after(geometry, Occupancy(index, Edit{}), cell, NONE);
  sync_block();  // the index is whole
}

// What every kernel keeps in shared memory.
struct Resident {
  Geometry geometry;
  Model model;
  Index index;
};

INLINE void load_model(Resident& resident, const Model& model) {
  copy_model(resident.model, model);
  FOR_EACH(cell, CELLS) resident.index.stale[cell] = true;
  sync_block();  // the model is loaded, to be indexed
  refresh_index(resident.index, resident.geometry, resident.model);
}

INLINE void load_resident(Resident& resident, const Geometry& geometry, const Model& model) {
  copy_chunks(&resident.geometry, &geometry, sizeof(Geometry));
  FOR_EACH(word, CELL_WORDS) resident.index.occupied[word] = 0;
  FOR_EACH(cell, CELLS) resident.index.columns[0][cell] = 0;
  load_model(resident, model);
}

// The cell must be occupied.
INLINE bool is_admitted(const Resident& resident, int query, int cell) {
  Occupancy occupancy(resident.index, Edit{});
  return place_of(resident.geometry, occupancy, cell_of(query), cell) <= resident.model.kept_cells;
}
