// What one block of the training kernel holds, and how it stands on a batch's rows.
#pragma once
#include "readings.cuh"
#include "run.cuh"
#include "team.cuh"

struct TrainArguments {
  const Geometry* geometry;
  const Team* teams;
  const Member* members;
  Rows rows;
  i32* scratch;
  const i64* halt;
};

struct TrainShared {
  Resident resident;
  union {
    Scoring scoring;
    Rereading rereading;
  };
  Team team;
  Choice choices[MAX_SLOTS];
  i32 quiet;    // batches of the round before the first that commits
  i32 refused;  // in this launch
  bool halting;

  TrainShared() {}
};

// One block's view of its run.
struct Trainer {
  const TrainArguments& arguments;
  TrainShared& shared;
  Resident& resident;
  const Team& team;
  Member member;
  i32* scratch;
  Barrier barrier;
  int board = 0;  // of this round

  // Which rows of a batch of this round were eligible.
  INLINE u8* eligible(int ahead) const { return team.eligible + (board * team.window + ahead) * team.batch_rows; }
};

// The batch's reads, as the model stands and under the moves of its first `coordinates`, or null if the team
// does not make them beforehand. It does not for gates, whose moves change every row's read.
GPU_INLINE const Readings* read_beforehand(Trainer& trainer, const Batch& batch, int coordinates) {
  const Team& team = trainer.team;
  if (!team.readings || coordinate_at(trainer.resident.model, batch.coordinate).token == NONE) return nullptr;
  auto index_of = [&](int r) { return wrap(batch.first_row + r, team.training_rows, team.reciprocal); };
  read_share(*team.readings, trainer.shared.rereading, trainer.resident, trainer.arguments.rows, team.batch_rows,
             index_of, batch.coordinate, coordinates, trainer.member.rank, team.size);
  trainer.barrier.meet(trainer.shared.halting);
  return team.readings;
}

// Returns how many rows the tile has. The caller ends the phase.
GPU_INLINE int stand_on_batch(Trainer& trainer, const Batch& batch, int first, const Readings* readings) {
  const Team& team = trainer.team;
  int count = least(team.tile_rows, team.batch_rows - first);
  auto index_of = [&](int r) { return wrap(batch.first_row + first + r, team.training_rows, team.reciprocal); };
  stand(trainer.shared.scoring, trainer.resident, trainer.arguments.rows, count, index_of, trainer.scratch,
        readings ? readings->standing + first : nullptr);
  return count;
}
