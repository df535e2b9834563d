// Changing the model. Every block of a team does all of this to its own copy.
#pragma once
#include "trainer.cuh"

// Makes, or unmakes, the moves of the coordinates in a mask.
GPU_INLINE void toggle_moves(Resident& resident, const Batch& batch, const Choice* choices, u64 mask) {
  FOR_EACH(k, batch.count) {
    if ((mask >> k) & 1) toggle(resident, batch.coordinate + k, choices[k]);
  }
  sync_block();  // the model is whole, to be indexed
  refresh_index(resident.index, resident.geometry, resident.model);
}

// The loss of the model as it now stands, on the rows that were eligible before it changed. If they are
// one tile, each block scores it sooner than the team could meet.
GPU_INLINE i64 joint_loss(Trainer& trainer, const Batch& batch, int ahead, Board& board) {
  const Team& team = trainer.team;
  const Readings* readings = read_beforehand(trainer, batch, 0);
  bool alone = team.has_one_tile && !readings;
  i64 loss = 0;
  int stride = team.size * team.tile_rows;
  for (int first = alone ? 0 : trainer.member.rank * team.tile_rows; first < team.batch_rows; first += stride) {
    int count = stand_on_batch(trainer, batch, first, readings);
    sync_block();  // the standings are whole
    for (int r = lane_index(); r < count; r += WARP) {
      const Standing& standing = trainer.shared.scoring.standings[r];
      if (trainer.eligible(ahead)[first + r]) loss += standing.eligible ? standing.loss : VOID_LOSS;
    }
  }
  loss = warp_sum(loss);
  if (alone) return loss;
  ONE_THREAD if (loss) global_add(board.joint_loss, loss);
  trainer.barrier.meet(trainer.shared.halting);
  return board.joint_loss;
}

// Commits a batch that has an improving move. Returns the best single move.
GPU_INLINE int commit(Trainer& trainer, Batch batch, int ahead, Board& board) {
  const Choice* choices = trainer.shared.choices + (ahead << trainer.team.slot_bits);
  u64 improving = 0;
  u64 best_key = ~0ull;
  for (int first = 0; first < batch.count; first += WARP) {
    int k = first + lane_index();
    bool improves = k < batch.count && choices[k].move != 0;
    improving |= u64(ballot(improves)) << first;
    if (improves) best_key = least<u64>(best_key, choices[k].loss * MAX_COORDINATES + k);
  }
  int best = warp_least(best_key) & (MAX_COORDINATES - 1);
  u64 made = improving;
  toggle_moves(trainer.resident, batch, choices, made);
  if (count_bits(made) > 1 && joint_loss(trainer, batch, ahead, board) >= choices[best].loss) {
    made = 1ull << best;
    toggle_moves(trainer.resident, batch, choices, improving ^ made);
  }
  FOR_EACH(k, trainer.member.rank == 0 ? batch.count : 0) {
    int expected = (made >> k) & 1 ? choices[k].to : choices[k].from;
    Coordinate stored = coordinate_at(trainer.resident.model, batch.coordinate + k);
    if (!holds_legally(stored, expected)) trainer.team.progress->corrupt = true;
  }
  return choices[best].move;
}

// Keeps the model as the last that passed, or goes back to that one. Returns whether it passed.
GPU_INLINE bool apply_guard(Trainer& trainer, Progress& progress, int admitted) {
  const Team& team = trainer.team;
  if (progress.next_audit == 0) progress.floor = admitted - team.guard_slack;
  bool passed = admitted >= progress.floor;
  if (passed) {
    if (trainer.member.rank == 0) copy_model(*team.passed, trainer.resident.model);
    sync_block();  // the model is copied before a commit changes it
  } else {
    load_model(trainer.resident, *team.passed);
    ++progress.rollbacks;
  }
  progress.unaudited = false;
  return passed;
}
