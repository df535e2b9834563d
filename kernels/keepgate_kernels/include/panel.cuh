// Reads every row of a split, a tile to a block.
#pragma once
#include "port.cuh"
#include "tile.cuh"

// Calls visit(row, query, target), a thread to a row. The arguments have `rows`, `ports` and `scratch`.
template <class Arguments, class Visit>
INLINE void read_panel(Tile& tile, const Resident& resident, const Arguments& arguments, int block, int blocks,
                       Visit visit) {
  const Rows& rows = arguments.rows;
  i32* scratch = block_scratch(arguments.scratch, block);
  for (u32 first = block * TILE_ROWS; first < rows.count; first += blocks * TILE_ROWS) {
    int count = least<u32>(TILE_ROWS, rows.count - first);
    read_tile(tile, resident, rows, count, [&](int r) { return first + r; }, scratch);
    FOR_EACH(r, count) {
      int query = resident.model.read == READ_PORT
                      ? read_port(resident.geometry, resident.model, *arguments.ports, tile.rows[r])
                      : join_roots(resident.model, tile.roots[r]);
      visit(first + r, query, tile.targets[r]);
    }
  }
}
