// A tile is the rows that a block works on at once. The integer route, run on the snapped table, names
// a token and a frame for each block of a row; the query is that frame applied to that token's floats.
#pragma once
#include "route.cuh"
#include "vectors.cuh"

constexpr int MAX_TILE_ROWS = 16;
constexpr int TILE_BITS = 4;
static_assert(MAX_TILE_ROWS == 1 << TILE_BITS);

// A frame is a signed permutation: axis i of its result is sign[i] times axis source[i].
struct alignas(16) Turn {
  u8 source[AXES];
  i8 sign[AXES];
};

struct Fixed {
  Geometry geometry;
  Turn turns[FRAMES];
};

struct Queries {
  Point points[MAX_TILE_ROWS];
  i32 targets[MAX_TILE_ROWS];
  u16 sources[MAX_TILE_ROWS][MAX_BLOCKS];
  u8 frames[MAX_TILE_ROWS][MAX_BLOCKS];
};

// One block's view of a tile.
struct Tile {
  const Fixed& fixed;
  Queries& queries;
  const Vector* seen;
  int vocabulary;
  int blocks;
  int row_bits;  // 1 << row_bits is at least `rows`
  int rows;

  INLINE Point point(int token) const { return point_of(seen, vocabulary, token); }

  // A phase over visit(row, i), for every row and each i below `count`.
  template <class Visit> INLINE void for_rows(int count, Visit visit) const {
    FOR_EACH(task, count << row_bits) {
      int row = task & ((1 << row_bits) - 1);
      if (row < rows) visit(row, task >> row_bits);
    }
  }
};

INLINE void load_fixed(Fixed& fixed, const Geometry* geometry, const Turn* turns) {
  copy_chunks(&fixed.geometry, geometry, sizeof(Geometry));
  copy_chunks(fixed.turns, turns, sizeof(fixed.turns));
}

// Reads rows index_of(0) to index_of(tile.rows - 1). It waits for the block after.
template <class IndexOf>
INLINE void read_queries(const Tile& tile, const Table& table, const Rows& rows, IndexOf index_of) {
  Queries& queries = tile.queries;
  tile.for_rows(MAX_BLOCKS, [&](int r, int block) {
    Vector& query = queries.points[r].blocks[block];
    if (block >= tile.blocks) {
      query = Vector{};
      return;
    }
    Row row = row_at(rows, *table.model, index_of(r));
    if (block == 0) queries.targets[r] = row.target();
    int last_root = table.roots[block * tile.vocabulary + row.last()];
    Route route = follow_route(tile.fixed.geometry, *table.model, Edit{}, row.length, block, last_root);
    int source = row.tokens[route.position];
    queries.sources[r][block] = source;
    queries.frames[r][block] = route.frame;
    const Turn& turn = tile.fixed.turns[route.frame];
    const Vector& vector = tile.seen[block * tile.vocabulary + source];
    Vector turned;
    UNROLL
    for (int axis = 0; axis < AXES; ++axis) turned.at[axis] = turn.sign[axis] * vector.at[turn.source[axis]];
    query = turned;
  });
  sync_block();  // the queries are written
}
