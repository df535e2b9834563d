// A tile is the rows that a block works on at once. Its reads are spread a thread to a row and block.
#pragma once
#include "cells.cuh"
#include "read.cuh"

constexpr int TILE_ROWS = 64;
constexpr int BLOCK_BITS = 2;
static_assert(1 << BLOCK_BITS == MAX_BLOCKS);

struct Tile {
  Row rows[TILE_ROWS];
  u16 targets[TILE_ROWS];
  i16 sources[TILE_ROWS][MAX_BLOCKS];
  u8 roots[TILE_ROWS][MAX_BLOCKS];
};

// Reads rows index_of(0) to index_of(count - 1), unless their roots are `known`, which spares the flock's reads.
template <class IndexOf>
INLINE void read_tile(Tile& tile, const Resident& resident, const Rows& rows, int count, IndexOf index_of,
                      i32* scratch, const u8 (*known)[MAX_BLOCKS] = nullptr) {
  sync_block();  // no thread still reads the last tile
  FOR_EACH(task, count * MAX_BLOCKS) {
    int r = task >> BLOCK_BITS;
    int block = task & (MAX_BLOCKS - 1);
    if (block >= resident.model.blocks) continue;
    Row row = row_at(rows, resident.model, index_of(r));
    if (block == 0) {
      tile.rows[r] = row;
      tile.targets[r] = row.target();
    }
    bool is_known = known && has_open_gate(resident.model, Edit{}, block);
    Reading reading = is_known ? Reading{known[r][block], WHOLE_ROW}
                               : read_block(resident.geometry, resident.model, Edit{}, row, block, scratch);
    tile.roots[r][block] = reading.root;
    tile.sources[r][block] = reading.source;
  }
  sync_block();  // the tile is whole
}
