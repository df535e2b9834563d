// Under the reads that take in a whole row, a BVG-K batch would wait on a few long reads while most of the card
// idles. So the team first makes every read that the batch can need, a warp to each, and scoring looks them up.
#pragma once
#include "scoring.cuh"

constexpr int MAX_BATCH_TOKENS = MAX_COORDINATES / 2 + 1;
constexpr int PLACE_BITS = 6;  // of a token's place among the batch's
// A link is a block that is read, with one of the two whose moves can change it: its own, or its heading's.
constexpr int LINK_BITS = BLOCK_BITS + 1;

struct Rereading {
  Row rows[TILE_ROWS];
  u64 present[TILE_ROWS];                      // a bit for each of the batch's tokens that the row has
  u16 sightings[TILE_ROWS * MAX_BATCH_TOKENS];  // a row and a place, in the same order on every block
  i32 sighting_count;
  u8 nodes[CUDA_THREADS / CUDA_WARP][MAX_NODES];
};

// The tokens from `first_token` on, `tokens` of them, wherever the rows have them.
INLINE void list_sightings(Rereading& shared, int count, int first_token, int tokens) {
  constexpr int STRANDS = 4;  // threads to a row
  FOR_EACH(strand, count * STRANDS) {
    int r = u32(strand) / STRANDS;
    Row row = shared.rows[r];
    u64 present = 0;
    for (int i = strand & (STRANDS - 1); i < row.length; i += STRANDS) {
      u32 place = row.tokens[i] - first_token;
      present |= u64(place < u32(tokens)) << (place & 63);
    }
    if (present) atomic_or(shared.present[r], present);
  }
  sync_block();  // every row's tokens are known
  FOR_EACH(r, count) {
    int end = 0;
    for (int earlier = 0; earlier < r; ++earlier) end += count_bits(shared.present[earlier]);
    for (u64 left = shared.present[r]; left; left &= left - 1) shared.sightings[end++] = r << PLACE_BITS | lowest_bit(left);
    if (r == count - 1) shared.sighting_count = end;
  }
  sync_block();  // the list is whole
}

// This block's share of the reads of a tile: as the model stands, and under each move of `coordinates`
// vector coordinates from number `first`. The team must meet before any is looked up.
template <class IndexOf>
INLINE void read_share(Readings& readings, Rereading& shared, const Resident& resident, const Rows& rows, int count,
                       IndexOf index_of, int first, int coordinates, int rank, int team_size) {
  const Model& model = resident.model;
  FOR_EACH(r, count) {
    shared.rows[r] = row_at(rows, model, index_of(r));
    shared.present[r] = 0;
  }
  ONE_THREAD shared.sighting_count = 0;
  sync_block();  // the rows are found
  int first_token = token_at(model, first);
  if (coordinates) list_sightings(shared, count, first_token, token_at(model, first + coordinates - 1) - first_token + 1);

  int standing = count * MAX_BLOCKS, jobs = standing + (shared.sighting_count << (LINK_BITS + MOVE_BITS));
  for (int job = warp_index() * team_size + rank; job < jobs; job += WARPS * team_size) {
    int r = job >> BLOCK_BITS, block = job & (MAX_BLOCKS - 1);
    u8* root = &readings.standing[0][0] + job;
    Edit edit;
    if (int moved = job - standing; moved >= 0) {
      int move = moved & (MOVES - 1), link = moved >> MOVE_BITS & (2 * MAX_BLOCKS - 1);
      int sighting = shared.sightings[moved >> (LINK_BITS + MOVE_BITS)];
      r = sighting >> PLACE_BITS, block = link >> 1;
      int token = first_token + (sighting & ((1 << PLACE_BITS) - 1));
      int number = token * model.blocks + (link & 1 ? heading_block(model, block) : block);
      if (block >= model.blocks || number < first || number >= first + coordinates) continue;
      Coordinate coordinate = coordinate_at(model, number);
      if (!needs_scoring(resident.geometry, coordinate, move)) continue;
      edit = edit_for(resident.geometry, model, coordinate, move);
      root = &readings.moved[number - first][r][move][block];
    }
    if (block >= model.blocks) continue;
    int found = read_flock_by_warp(resident.geometry, model, edit, shared.rows[r], block, shared.nodes[warp_index()]);
    if (lane_index() == 0) *root = found;
  }
}
