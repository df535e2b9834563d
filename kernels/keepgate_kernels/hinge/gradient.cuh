// The loss of a tile's rows, and its gradient. Every slope of an L1 hinge is -1, 0 or 1, so the gradient
// is summed as whole numbers: exactly, in any order. The true one is that sum / (rows * k * 8 * blocks).
// A row adds at most 3k to a coordinate, so the largest batch with every token as a rival fits 32 bits.
#pragma once
#include "nearest.cuh"

// The gradient of one vector.
struct alignas(16) Slopes {
  int at[AXES] = {};

  INLINE void add(const Vector& query, const Vector& vector) {
    for (int axis = 0; axis < AXES; ++axis) at[axis] += slope(query.at[axis], vector.at[axis]);
  }
};

// Hinges are taken on distances, which are 8 * blocks times the scores, and `lead` is the margin likewise.
struct Objective {
  Slopes* gradient;  // laid out as the table is
  float lead;
  i32 rivals;
};

// NaN stays NaN, so that it shows in the loss.
INLINE float hinge_of(const Objective& objective, float own, float rival) {
  float argument = objective.lead + (own - rival);
  return argument <= 0 ? 0 : argument;
}

INLINE void add_slope(const Tile& tile, const Objective& objective, int token, int block, int axis, int amount) {
  if (amount) global_add(objective.gradient[block * tile.vocabulary + token].at[axis], amount);
}

// A slope in one coordinate of the query goes back through its frame to the token that was read.
INLINE void add_query_slope(const Tile& tile, const Objective& objective, int r, int block, int axis, int amount) {
  const Turn& turn = tile.fixed.turns[tile.queries.frames[r][block]];
  add_slope(tile, objective, tile.queries.sources[r][block], block, turn.source[axis], turn.sign[axis] * amount);
}

// One coordinate of a row: `toward` is the slope of the target's distance in the query, times the active
// hinges, and `away` is the sum of the active rivals' slopes.
INLINE void add_row_slopes(const Tile& tile, const Objective& objective, int r, int block, int axis, int toward,
                           int away) {
  add_slope(tile, objective, tile.queries.targets[r], block, axis, -toward);
  add_query_slope(tile, objective, r, block, axis, toward - away);
}

// A token as seen from a query, with a bit for each coordinate.
struct Bearing {
  float distance;
  u32 above;
  u32 below;

  INLINE int slope(int coordinate) const { return int((above >> coordinate) & 1) - int((below >> coordinate) & 1); }
};

INLINE Bearing bearing_of(const Point& query, const Point& point) {
  Bearing bearing = {distance(query, point)};
  UNROLL
  for (int block = 0; block < MAX_BLOCKS; ++block) {
    UNROLL
    for (int axis = 0; axis < AXES; ++axis) {
      bearing.above |= u32(query.blocks[block].at[axis] > point.blocks[block].at[axis]) << (block * AXES + axis);
      bearing.below |= u32(query.blocks[block].at[axis] < point.blocks[block].at[axis]) << (block * AXES + axis);
    }
  }
  return bearing;
}

using Rivals = u16[MAX_RIVALS][MAX_TILE_ROWS];
using Bearings = Bearing[MAX_RIVALS + 1][MAX_TILE_ROWS];  // the rivals', then the target's

// For a list of rivals. Calls report(row, the sum of its hinges).
template <class Report>
INLINE void listed_gradient(Bearings& bearings, const Rivals& rivals, const Tile& tile, const Objective& objective,
                            Report report) {
  int k = objective.rivals;
  tile.for_rows(k + 1, [&](int r, int i) {
    bearings[i][r] = bearing_of(tile.queries.points[r], tile.point(i < k ? rivals[i][r] : tile.queries.targets[r]));
  });
  sync_block();  // the bearings are written
  FOR_EACH(task, tile.rows * COORDINATES) {
    int r = task >> 5;
    int coordinate = task & (COORDINATES - 1);
    int block = coordinate >> 3;
    int axis = coordinate & (AXES - 1);
    if (block >= tile.blocks) continue;
    Bearing own = bearings[k][r];
    float loss = 0;
    int active = 0;
    int away = 0;
    for (int i = 0; i < k; ++i) {
      float hinge = hinge_of(objective, own.distance, bearings[i][r].distance);
      if (hinge == 0) continue;
      int amount = bearings[i][r].slope(coordinate);
      add_slope(tile, objective, rivals[i][r], block, axis, amount);
      loss += hinge;
      away += amount;
      ++active;
    }
    add_row_slopes(tile, objective, r, block, axis, active * own.slope(coordinate), away);
    if (coordinate == 0) report(r, loss);
  }
}
