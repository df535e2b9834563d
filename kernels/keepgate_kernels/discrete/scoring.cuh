// Scores one coordinate's moves on a tile. Few (row, move) pairs can differ from the unchanged model,
// so those are listed first, and the threads then work through a dense list.
#pragma once
#include "loss.cuh"
#include "moves.cuh"
#include "tile.cuh"

// A task is a row and a block, and a pair is a row and a move. Each is one number, with the row on top.
constexpr int GATE_MOVE_BITS = 2;  // room for a gate's three moves

// A row under the unchanged model.
struct Standing {
  i32 loss;
  u16 query;
  u16 reach;
  u8 rival_steps;
  bool eligible;
};

using MovedRoots = u8[MOVES][MAX_BLOCKS];

// A batch's reads, when its team has made them beforehand (readings.cuh).
struct Readings {
  u8 standing[TILE_ROWS][MAX_BLOCKS];
  u8 moved[MAX_COORDINATES][TILE_ROWS][MOVES][MAX_BLOCKS];
};

constexpr int SHORT_TILE_ROWS = 8;

struct Scoring {
  Tile tile;
  Standing standings[TILE_ROWS];
  i32 loss;  // over the eligible rows
  i32 eligible;

  Edit edits[MOVES];
  u32 scored_moves;  // a bit for each
  u32 cell_moves;    // those of them that change cells
  u8 is_reread[TILE_ROWS][MAX_BLOCKS];  // all ones or zero, so that a row's four mask its four roots
  u8 rereads[TILE_ROWS * MAX_BLOCKS];
  i32 reread_count;  // zero between coordinates
  union alignas(16) {  // or a wide load of the first takes in `reread_count`
    u8 moved_roots[TILE_ROWS][MOVES][MAX_BLOCKS];
    u8 nodes[CUDA_THREADS / CUDA_WARP][MAX_NODES];  // before those, for the reads of a short tile
  };

  u16 pairs[TILE_ROWS * MOVES];
  i32 pair_count;
  i32 changes[MOVES];
  u32 void_moves;
};

// Reads a tile and scores it as the model stands. The caller ends the phase.
template <class IndexOf>
INLINE void stand(Scoring& scoring, const Resident& resident, const Rows& rows, int count, IndexOf index_of,
                  i32* scratch, const u8 (*known)[MAX_BLOCKS]) {
  sync_block();  // the last tile's sums have been read, and may be cleared
  ONE_THREAD scoring.loss = scoring.eligible = scoring.reread_count = 0;
  // A thread to each read of a short tile would leave all warps but one idle for long.
  const Model& model = resident.model;
  if (!known && count <= SHORT_TILE_ROWS && can_read_by_warp(model)) {
    for (int task = warp_index(); task < count * MAX_BLOCKS; task += WARPS) {
      int r = task >> BLOCK_BITS, block = task & (MAX_BLOCKS - 1);
      if (block >= model.blocks || !has_open_gate(model, Edit{}, block)) continue;
      Row row = row_at(rows, model, index_of(r));
      int root = read_flock_by_warp(resident.geometry, model, Edit{}, row, block, scoring.nodes[warp_index()]);
      if (lane_index() == 0) scoring.tile.roots[r][block] = root;
    }
    known = scoring.tile.roots;
  }
  read_tile(scoring.tile, resident, rows, count, index_of, scratch, known);
  FOR_EACH(r, count) {
    int query = join_roots(resident.model, scoring.tile.roots[r]);
    RowLoss row = row_loss(resident, Edit{}, query, scoring.tile.targets[r]);
    scoring.standings[r] = {row.loss, u16(query), u16(row.reach), u8(row.rival_steps), row.has_rival};
    if (!row.has_rival) continue;
    atomic_add(scoring.loss, row.loss);
    atomic_add(scoring.eligible, 1);
  }
}

INLINE void list_rereads(Scoring& scoring, const Model& model, const Coordinate& coordinate, int count) {
  FOR_EACH(task, count * MAX_BLOCKS) {
    int r = task >> BLOCK_BITS;
    int block = task & (MAX_BLOCKS - 1);
    bool affected = block < model.blocks;
    if (affected && coordinate.token == NONE) {
      affected = reads_slot(model, block, coordinate.slot);
    } else if (affected) {
      int source = scoring.tile.sources[r][block];
      affected = reads_vector(model, scoring.tile.rows[r], block, source, coordinate.token, coordinate.block);
    }
    scoring.is_reread[r][block] = -affected;
    if (affected) scoring.rereads[atomic_add(scoring.reread_count, 1)] = task;
  }
}

INLINE void reread(Scoring& scoring, const Resident& resident, const Coordinate& coordinate, i32* scratch,
                   const MovedRoots* known) {
  int move_bits = coordinate.is_gate ? GATE_MOVE_BITS : MOVE_BITS;
  FOR_EACH(job, scoring.reread_count << move_bits) {
    int move = job & ((1 << move_bits) - 1);
    if (!(scoring.scored_moves >> move & 1)) continue;
    int task = scoring.rereads[job >> move_bits];
    int r = task >> BLOCK_BITS;
    int block = task & (MAX_BLOCKS - 1);
    const Row& row = scoring.tile.rows[r];
    scoring.moved_roots[r][move][block] =
        known ? known[r][move][block]
              : read_block(resident.geometry, resident.model, scoring.edits[move], row, block, scratch).root;
  }
}

INLINE u32 as_word(const u8 (&bytes)[MAX_BLOCKS]) { return *reinterpret_cast<const u32*>(bytes); }

// A row's four roots, XOR what a move makes of them.
INLINE u32 root_changes(const Scoring& scoring, int r, int move) {
  return (as_word(scoring.tile.roots[r]) ^ as_word(scoring.moved_roots[r][move])) & as_word(scoring.is_reread[r]);
}

INLINE void list_moves(Scoring& scoring, const Resident& resident, const Coordinate& coordinate) {
  if (warp_index() != WARPS - 1) return;  // one that has no rows to `stand`
  u32 scored = 0, of_cells = 0;
  for (int first = 0; first < MOVES; first += WARP) {
    int move = (first + lane_index()) & (MOVES - 1);
    Edit edit = edit_for(resident.geometry, resident.model, coordinate, move);
    if (lane_index() < MOVES) scoring.edits[move] = edit;
    scored |= ballot(needs_scoring(resident.geometry, coordinate, move)) << first;
    of_cells |= ballot(changes_cells(resident, edit)) << first;
  }
  if (lane_index() == 0) scoring.scored_moves = u16(scored), scoring.cell_moves = u16(scored & of_cells);
}

// A move can change a row's loss through its query, its target, the cells, or a token that is or becomes its
// nearest rival. A thread takes a few of a row's moves, and most rows are too far from the token for any.
GPU_INLINE void list_pairs(Scoring& scoring, const Resident& resident, int count) {
  constexpr int FEW = THREADS == 1 ? MOVES : 4;
  constexpr int LONGEST_MOVE = 2;  // in steps
  const Geometry& geometry = resident.geometry;
  FOR_EACH(few, count * (MOVES / FEW)) {
    int r = few * FEW >> MOVE_BITS, first = few * FEW & (MOVES - 1), target = scoring.tile.targets[r];
    Standing row = scoring.standings[r];
    const Edit* edits = scoring.edits + first;
    int beyond_rival = edits->token == NONE ? FAR : code_steps(geometry, row.query, edits->from) - row.rival_steps;
    u32 listed = (edits->token == target) | (beyond_rival == 0) ? ~0u : 0;
    if (as_word(scoring.is_reread[r])) {
      UNROLL
      for (int i = 0; i < FEW; ++i) listed |= (root_changes(scoring, r, first + i) != 0) << i;
    }
    if (beyond_rival < LONGEST_MOVE) {
      UNROLL
      for (int i = 0; i < FEW; ++i) {
        bool is_nearer = code_steps(geometry, row.query, edits[i].to) < row.rival_steps;
        listed |= (is_nearer & (place_key(geometry, cell_of(row.query), cell_of(edits[i].to)) <= row.reach)) << i;
      }
    }
    if (u32 of_cells = scoring.cell_moves >> first & ((1 << FEW) - 1)) {
      UNROLL
      for (int i = 0; i < FEW; ++i) {
        if (of_cells >> i & 1) listed |= bears_on_row(resident, edits[i], row.query, target, row.reach) << i;
      }
    }
    listed &= row.eligible ? scoring.scored_moves >> first & ((1 << FEW) - 1) : 0;
    if (!listed) continue;
    for (int place = atomic_add(scoring.pair_count, count_bits(listed)); listed; listed &= listed - 1) {
      scoring.pairs[place++] = few * FEW + lowest_bit(listed);
    }
  }
}

GPU_INLINE void score_pairs(Scoring& scoring, const Resident& resident) {
  FOR_EACH(place, scoring.pair_count) {
    int r = scoring.pairs[place] >> MOVE_BITS;
    int move = scoring.pairs[place] & (MOVES - 1);
    u32 roots = as_word(scoring.tile.roots[r]) ^ root_changes(scoring, r, move);
    int query = join_roots(resident.model, reinterpret_cast<const u8*>(&roots));
    RowLoss row = row_loss(resident, scoring.edits[move], query, scoring.tile.targets[r]);
    int change = row.loss - scoring.standings[r].loss;
    if (change) atomic_add(scoring.changes[move], change);
    if (!row.has_rival) atomic_or(scoring.void_moves, 1u << move);
  }
}

// Scores each move on the tile, for `moved_loss`. It shares a phase with `stand`. Sets `halting` if `halt` is raised.
GPU_INLINE void score_moves(Scoring& scoring, const Resident& resident, const Coordinate& coordinate, int count,
                            i32* scratch, const MovedRoots* known, const i64& halt, bool& halting) {
  list_moves(scoring, resident, coordinate);
  list_rereads(scoring, resident.model, coordinate, count);
  sync_block();  // the standings, edits and rereads are listed, and the last coordinate's changes have been read

  reread(scoring, resident, coordinate, scratch, known);
  FOR_EACH(move, MOVES) scoring.changes[move] = 0;
  ONE_THREAD scoring.pair_count = scoring.void_moves = 0;
  sync_block();  // the moved roots are written, and the counters are clear for the pairs

  list_pairs(scoring, resident, count);
  ONE_THREAD scoring.reread_count = 0;
  sync_block();  // the list of pairs is whole

  score_pairs(scoring, resident);
  ONE_THREAD halting = global_load(halt);
  sync_block();  // every pair has added its change, and every thread sees the same `halting`
}

INLINE i64 moved_loss(const Scoring& scoring, const Geometry& geometry, const Coordinate& coordinate, int move) {
  int scored = scored_as(geometry, coordinate, move);
  return scoring.loss + scoring.changes[scored] + ((scoring.void_moves >> scored) & 1 ? VOID_LOSS : 0);
}
