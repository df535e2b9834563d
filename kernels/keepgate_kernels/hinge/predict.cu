// For each row of a panel, whether the nearest token of the whole float table is its target.
#include "nearest.cuh"

struct PredictArguments {
  const Geometry* geometry;
  const Turn* turns;
  Table table;
  Rows rows;
  u8* hits;
};

struct PredictShared {
  Fixed fixed;
  Queries queries;
  Search search;
};

INLINE void predict_block(const PredictArguments& arguments, PredictShared& shared, int block, int blocks) {
  const Table& table = arguments.table;
  const Rows& rows = arguments.rows;
  load_fixed(shared.fixed, arguments.geometry, arguments.turns);
  Tile tile = {shared.fixed, shared.queries, table.seen, table.model->vocabulary, table.model->blocks, TILE_BITS};
  for (u32 first = block * MAX_TILE_ROWS; first < rows.count; first += blocks * MAX_TILE_ROWS) {
    tile.rows = least<u32>(MAX_TILE_ROWS, rows.count - first);
    sync_block();  // the geometry is loaded, and no thread still reads the last tile
    read_queries(tile, table, rows, [&](int r) { return first + r; });
    find_nearest(shared.search, tile, 1, true);
    FOR_EACH(r, tile.rows) arguments.hits[first + r] = token_in(shared.search.best[0][r]) == shared.queries.targets[r];
  }
}

KERNEL(predict, PredictArguments, PredictShared)
