// The gradient with every other token as a rival. Each row then touches each token, so both sides are
// summed in registers, in a pass of their own, and global memory sees one sum for each tile and coordinate.
#pragma once
#include "gradient.cuh"

constexpr int STRANDS = 16;  // threads that share one block of a row

struct Sweep {
  float own[MAX_TILE_ROWS];                // the target's distance
  float losses[MAX_TILE_ROWS][LANES + 1];  // by lane, which fixes the order of their sum
  i32 active[MAX_TILE_ROWS];
  i32 away[MAX_TILE_ROWS][MAX_BLOCKS][AXES];
  u16 active_rows[MAX_VOCABULARY];         // by token, a bit a row
};

WIDE void sweep_tokens(Sweep& sweep, const Tile& tile, const Objective& objective) {
  FOR_EACH(token, tile.vocabulary) {
    Point point = tile.point(token);
    Slopes slopes[MAX_BLOCKS];
    u32 active_rows = 0;
    for (int r = 0; r < tile.rows; ++r) {
      const Point& query = tile.queries.points[r];
      float hinge = hinge_of(objective, sweep.own[r], distance(query, point));
      if (hinge == 0 || token == tile.queries.targets[r]) continue;
      sweep.losses[r][token & (LANES - 1)] += hinge;
      active_rows |= 1 << r;
      UNROLL
      for (int block = 0; block < MAX_BLOCKS; ++block) slopes[block].add(query.blocks[block], point.blocks[block]);
    }
    sweep.active_rows[token] = active_rows;
    UNROLL
    for (int block = 0; block < MAX_BLOCKS; ++block) {
      UNROLL
      for (int axis = 0; axis < AXES; ++axis) add_slope(tile, objective, token, block, axis, slopes[block].at[axis]);
    }
  }
}

WIDE void sweep_rows(Sweep& sweep, const Tile& tile) {
  tile.for_rows(tile.blocks * STRANDS, [&](int r, int i) {
    int block = i >> 4;
    static_assert(STRANDS == 1 << 4);
    Vector query = tile.queries.points[r].blocks[block];
    Slopes slopes;
    int active = 0;
    for (int token = i & (STRANDS - 1); token < tile.vocabulary; token += STRANDS) {
      Vector vector = tile.seen[block * tile.vocabulary + token];
      if (!((sweep.active_rows[token] >> r) & 1)) continue;
      slopes.add(query, vector);
      ++active;
    }
    UNROLL
    for (int axis = 0; axis < AXES; ++axis) atomic_add(sweep.away[r][block][axis], slopes.at[axis]);
    if (block == 0) atomic_add(sweep.active[r], active);
  });
}

// Calls report(row, the sum of its hinges).
template <class Report>
INLINE void everyone_gradient(Sweep& sweep, const Tile& tile, const Objective& objective, Report report) {
  const Queries& queries = tile.queries;
  static_assert(LANES % THREADS == 0, "a lane's tokens all go to one thread");
  FOR_EACH(r, tile.rows) {
    sweep.own[r] = distance(queries.points[r], tile.point(queries.targets[r]));
    sweep.active[r] = 0;
  }
  tile.for_rows(LANES, [&](int r, int lane) { sweep.losses[r][lane] = 0; });
  tile.for_rows(COORDINATES, [&](int r, int i) { sweep.away[r][i >> 3][i & 7] = 0; });
  sync_block();  // the sums are clear, and the targets' distances are written
  sweep_tokens(sweep, tile, objective);
  sync_block();  // each token's active rows are known
  sweep_rows(sweep, tile);
  sync_block();  // each row's sums are whole
  tile.for_rows(tile.blocks * AXES, [&](int r, int i) {
    int block = i >> 3;
    int axis = i & 7;
    float target = tile.seen[block * tile.vocabulary + queries.targets[r]].at[axis];
    int toward = sweep.active[r] * slope(queries.points[r].blocks[block].at[axis], target);
    add_row_slopes(tile, objective, r, block, axis, toward, sweep.away[r][block][axis]);
  });
  FOR_EACH(r, tile.rows) {
    float loss = 0;
    for (int lane = 0; lane < LANES; ++lane) loss += sweep.losses[r][lane];
    report(r, loss);
  }
}
