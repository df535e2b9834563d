// A block's share of a round: scoring moves, counting rows for the guard, and clearing the next board.
#pragma once
#include "trainer.cuh"

// Adds a tile's losses to a tally. If the tile is the whole batch, another warp chooses the move meanwhile.
INLINE void add_tile(const Trainer& trainer, const Coordinate& coordinate, Tally& tally, Choice& choice) {
  const Scoring& scoring = trainer.shared.scoring;
  const Geometry& geometry = trainer.resident.geometry;
  auto loss_of = [&](int move) { return moved_loss(scoring, geometry, coordinate, move); };
  FOR_EACH(move, coordinate.moves()) global_add(tally.losses[move], loss_of(move));
  if (thread_index() == 0) global_add(tally.eligible, scoring.eligible);
  if (!trainer.team.has_one_tile || warp_index() != WARPS - 1) return;
  Choice chosen = choose(geometry, coordinate, loss_of, scoring.eligible == 0);
  ONE_THREAD choice = chosen;
}

// Of the blocks that share a batch's rows, the last to finish chooses the move. The warp that added calls this.
INLINE void close_tally(const Trainer& trainer, const Coordinate& coordinate, Tally& tally, Choice& choice) {
  release_fence();
  sync_warp();
  if (!ballot(lane_index() == 0 && global_add(tally.parts, 1) == trainer.team.parts - 1)) return;
  acquire_fence();
  sync_warp();
  auto loss_of = [&](int move) { return global_load(tally.losses[move]); };
  Choice chosen = choose(trainer.resident.geometry, coordinate, loss_of, global_load(tally.eligible) == 0);
  if (lane_index() == 0) choice = chosen;
}

GPU_INLINE void score_share(Trainer& trainer, Batch batch, Board& board, const Readings* readings) {
  const Team& team = trainer.team;
  const Member& member = trainer.member;
  const Model& model = trainer.resident.model;
  TrainShared& shared = trainer.shared;
  if (member.group >= batch.count) return;
  Tally* tallies = board.tallies + (member.ahead << team.slot_bits);
  Choice* choices = board.choices + (member.ahead << team.slot_bits);
  int stride = team.parts * team.tile_rows;
  for (int first = member.part * team.tile_rows; first < team.batch_rows; first += stride) {
    int count = stand_on_batch(trainer, batch, first, readings);
    for (int k = member.group; k < batch.count; k += team.groups) {
      Coordinate coordinate = coordinate_at(model, batch.coordinate + k);
      score_moves(shared.scoring, trainer.resident, coordinate, count, trainer.scratch,
                  readings ? readings->moved[k] + first : nullptr, *trainer.arguments.halt, shared.halting);
      if (shared.halting) return;
      add_tile(trainer, coordinate, tallies[k], choices[k]);
    }
    if (batch.count > 1 && member.group == 0) {
      FOR_EACH(r, count) trainer.eligible(member.ahead)[first + r] = shared.scoring.standings[r].eligible;
    }
  }
  if (team.has_one_tile || warp_index() != 0) return;
  for (int k = member.group; k < batch.count; k += team.groups) {
    close_tally(trainer, coordinate_at(model, batch.coordinate + k), tallies[k], choices[k]);
  }
}

GPU_INLINE void audit_share(Trainer& trainer, Board& board) {
  const Team& team = trainer.team;
  const Resident& resident = trainer.resident;
  Tile& tile = trainer.shared.scoring.tile;
  int share = team.size - 1 - trainer.member.rank;
  if (share >= team.auditors) return;
  int admitted = 0;
  for (int first = share * TILE_ROWS; first < team.guard_rows; first += team.auditors * TILE_ROWS) {
    int count = least(TILE_ROWS, team.guard_rows - first);
    auto index_of = [&](int r) { return team.training_rows + first + r; };
    read_tile(tile, resident, trainer.arguments.rows, count, index_of, trainer.scratch);
    FOR_EACH(r, count) {
      int cell = cell_of(resident.model.codes[tile.targets[r]]);
      admitted += is_admitted(resident, join_roots(resident.model, tile.roots[r]), cell);
    }
  }
  if (admitted) global_add(board.admitted, admitted);
}

INLINE void clear_share(const Trainer& trainer, Board& board) {
  const Team& team = trainer.team;
  i64* words = &board.admitted;
  int count = reinterpret_cast<i64*>(board.tallies + (team.window << team.slot_bits)) - words;
  for (int i = trainer.member.rank * THREADS + thread_index(); i < count; i += team.size * THREADS) words[i] = 0;
}
