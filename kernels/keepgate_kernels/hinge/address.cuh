// The address term: a hinge on the query's distance to the target's cell, against the nearest other cell
// that holds a token. A cell is two roots, which are fixed, so the gradient reaches only the query.
#pragma once
#include "gradient.cuh"

constexpr int ENDS = 2;  // the first block and the last
constexpr int ROOT_BITS = 4;
constexpr int ADDRESS_MARGIN = 8;
constexpr u64 NO_CELL = ~0ull;

struct Addressing {
  u32 is_occupied[CELLS];
  float distances[MAX_TILE_ROWS][ENDS][ROOTS];
  u64 nearest[MAX_TILE_ROWS];  // the distance's bits, and then the cell

  INLINE float to_cell(int r, int cell) const { return distances[r][0][cell >> ROOT_BITS] + distances[r][1][cell & (ROOTS - 1)]; }
};

// Adds the term's gradient, and leaves each row's term in `hinges`, on the scale of its other hinges' sum.
INLINE void address_gradient(Addressing& addressing, const Tile& tile, const u8* roots, const Objective& objective,
                             float* hinges) {
  const Geometry& geometry = tile.fixed.geometry;
  int last = tile.blocks - 1;
  auto cell_with = [&](int token) { return roots[token] << ROOT_BITS | roots[last * tile.vocabulary + token]; };
  FOR_EACH(cell, CELLS) addressing.is_occupied[cell] = 0;
  FOR_EACH(r, tile.rows) addressing.nearest[r] = NO_CELL;
  tile.for_rows(ENDS * ROOTS, [&](int r, int i) {
    int end = i >> ROOT_BITS, root = i & (ROOTS - 1);
    Vector vector = vector_of(geometry, root);
    float sum = 0;
    UNROLL
    for (int axis = 0; axis < AXES; ++axis) sum += absolute(tile.queries.points[r].blocks[end * last].at[axis] - vector.at[axis]);
    addressing.distances[r][end][root] = sum;
  });
  sync_block();  // the flags are clear
  FOR_EACH(token, tile.vocabulary) atomic_or(addressing.is_occupied[cell_with(token)], 1u);
  sync_block();  // and set
  tile.for_rows(CELLS, [&](int r, int cell) {
    if (!addressing.is_occupied[cell] || cell == cell_with(tile.queries.targets[r])) return;
    u64 key = u64(bits_of(addressing.to_cell(r, cell))) * CELLS + cell;
    atomic_min(addressing.nearest[r], key);
  });
  sync_block();  // each row's rival cell is found

  int weight = objective.rivals * tile.blocks;
  tile.for_rows(ENDS, [&](int r, int end) {
    int own = cell_with(tile.queries.targets[r]), rival = addressing.nearest[r] & (CELLS - 1);
    float argument = ADDRESS_MARGIN + (addressing.to_cell(r, own) - addressing.to_cell(r, rival));
    bool is_active = addressing.nearest[r] != NO_CELL && argument > 0;
    if (end == 0) hinges[r] = is_active ? argument * weight : 0;
    if (!is_active) return;
    int block = end * last, shift = end ? 0 : ROOT_BITS;
    Vector toward = vector_of(geometry, own >> shift & (ROOTS - 1)), away = vector_of(geometry, rival >> shift & (ROOTS - 1));
    UNROLL
    for (int axis = 0; axis < AXES; ++axis) {
      float query = tile.queries.points[r].blocks[block].at[axis];
      add_query_slope(tile, objective, r, block, axis, weight * (slope(query, toward.at[axis]) - slope(query, away.at[axis])));
    }
  });
  sync_block();  // the hinges are written, and the memory may be used for the rivals
}
