// The whole training loop in one launch. Every block of a run's team keeps its own copy of the model
// in shared memory and makes the same commits, so all that the team exchanges is sums.
//
// Nearly every batch changes nothing. So a round scores a window of batches on the same model, takes
// them up to the first that commits, and drops the rest: the result is that of one batch at a time.
// The guard's count is made ahead in the same way, by blocks of its own.
#include "readings.cuh"
#include "run.cuh"
#include "team.cuh"

constexpr i64 NEVER = 1ll << 62;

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
};

// The batch's reads, as the model stands and under the moves of its first `coordinates`, or null if the team
// does not make them beforehand. It does not for gates, whose moves change every row's read.
INLINE const Readings* read_beforehand(Trainer& trainer, const Batch& batch, int coordinates) {
  const Team& team = trainer.team;
  if (!team.readings || coordinate_at(trainer.resident.model, batch.coordinate).token == NONE) return nullptr;
  auto index_of = [&](int r) { return wrap(batch.first_row + r, team.training_rows, team.reciprocal); };
  read_share(*team.readings, trainer.shared.rereading, trainer.resident, trainer.arguments.rows, team.batch_rows,
             index_of, batch.coordinate, coordinates, trainer.member.rank, team.size);
  trainer.barrier.meet(trainer.shared.halting);
  return team.readings;
}

// Returns how many rows the tile has.
INLINE int stand_on_batch(Trainer& trainer, const Batch& batch, int first, const Readings* readings) {
  const Team& team = trainer.team;
  int count = least(team.tile_rows, team.batch_rows - first);
  auto index_of = [&](int r) { return wrap(batch.first_row + first + r, team.training_rows, team.reciprocal); };
  stand(trainer.shared.scoring, trainer.resident, trainer.arguments.rows, count, index_of, trainer.scratch,
        readings ? readings->standing + first : nullptr);
  return count;
}

INLINE void score_share(Trainer& trainer, Batch batch, Board& board, const Readings* readings) {
  const Team& team = trainer.team;
  const Member& member = trainer.member;
  TrainShared& shared = trainer.shared;
  if (member.group >= batch.count) return;
  int stride = team.parts * team.tile_rows;
  for (int first = member.part * team.tile_rows; first < team.batch_rows; first += stride) {
    int count = stand_on_batch(trainer, batch, first, readings);
    if (batch.count > 1 && member.group == 0) {
      u8* eligible = team.eligible + member.ahead * team.batch_rows + first;
      FOR_EACH(r, count) eligible[r] = shared.scoring.standings[r].eligible;
    }
    for (int k = member.group; k < batch.count; k += team.groups) {
      Tally& tally = board.tallies[member.ahead << team.slot_bits | k];
      score_moves(shared.scoring, trainer.resident, batch.coordinate + k, count, tally, trainer.scratch,
                  readings ? readings->moved[k] + first : nullptr, *trainer.arguments.halt, shared.halting);
      if (shared.halting) return;
    }
  }
}

INLINE void audit_share(Trainer& trainer, Board& board) {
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
  i64* words = reinterpret_cast<i64*>(&board);
  int count = reinterpret_cast<i64*>(board.tallies + (team.window << team.slot_bits)) - words;
  for (int i = trainer.member.rank * THREADS + thread_index(); i < count; i += team.size * THREADS) words[i] = 0;
}

// Returns how many of the round's batches come before the first that commits.
INLINE int choose_moves(Trainer& trainer, const Batch* batches, int span, const Board& board) {
  TrainShared& shared = trainer.shared;
  int bits = trainer.team.slot_bits;
  FOR_EACH(slot, span << bits) {
    int ahead = slot >> bits;
    int k = slot - (ahead << bits);
    Batch batch = batches[ahead];
    if (k >= batch.count) continue;
    Coordinate coordinate = coordinate_at(trainer.resident.model, batch.coordinate + k);
    shared.choices[slot] = choose(trainer.resident.geometry, coordinate, board.tallies[slot]);
    if (shared.choices[slot].move != 0) atomic_min(shared.quiet, ahead);
  }
  sync_block();  // the choices are written, and `quiet` is their first commit
  return shared.quiet;
}

// Makes, or unmakes, the moves of the coordinates in a mask.
INLINE void toggle_moves(Resident& resident, const Batch& batch, const Choice* choices, u64 mask) {
  FOR_EACH(k, batch.count) {
    if ((mask >> k) & 1) toggle(resident.model, batch.coordinate + k, choices[k]);
  }
  sync_block();  // the model is whole, to be indexed
  build_index(resident.index, resident.model);
}

// The loss of the model as it now stands, on the rows that were eligible before it changed.
INLINE i64 joint_loss(Trainer& trainer, const Batch& batch, int ahead, Board& board) {
  const Team& team = trainer.team;
  const Readings* readings = read_beforehand(trainer, batch, 0);
  i64 loss = 0;
  int stride = team.size * team.tile_rows;
  for (int first = trainer.member.rank * team.tile_rows; first < team.batch_rows; first += stride) {
    int count = stand_on_batch(trainer, batch, first, readings);
    FOR_EACH(r, count) {
      const Standing& standing = trainer.shared.scoring.standings[r];
      if (team.eligible[ahead * team.batch_rows + first + r]) loss += standing.eligible ? standing.loss : VOID_LOSS;
    }
  }
  if (loss) global_add(board.joint_loss, loss);
  trainer.barrier.meet(trainer.shared.halting);
  return board.joint_loss;
}

// Commits a batch that has an improving move. Returns the best single move.
INLINE int commit(Trainer& trainer, Batch batch, int ahead, Board& board) {
  const Choice* choices = trainer.shared.choices + (ahead << trainer.team.slot_bits);
  u64 improving = 0;
  int best = 0;
  for (int k = 0; k < batch.count; ++k) {
    if (choices[k].move != 0) improving |= 1ull << k;
    if (choices[k].loss < choices[best].loss) best = k;
  }
  u64 made = improving;
  toggle_moves(trainer.resident, batch, choices, made);
  if (count_bits(made) > 1 && joint_loss(trainer, batch, ahead, board) >= choices[best].loss) {
    made = 1ull << best;
    toggle_moves(trainer.resident, batch, choices, improving ^ made);
  }
  FOR_EACH(k, batch.count) {
    int expected = (made >> k) & 1 ? choices[k].to : choices[k].from;
    Coordinate stored = coordinate_at(trainer.resident.model, batch.coordinate + k);
    if (trainer.member.rank == 0 && !holds_legally(stored, expected)) trainer.team.progress->corrupt = true;
  }
  return choices[best].move;
}

// Keeps the model as the last that passed, or goes back to that one. Returns whether it passed.
INLINE bool apply_guard(Trainer& trainer, Progress& progress, int admitted) {
  const Team& team = trainer.team;
  if (progress.next_audit == 0) progress.floor = admitted - team.guard_slack;
  bool passed = admitted >= progress.floor;
  if (passed) {
    if (trainer.member.rank == 0) copy_model(*team.passed, trainer.resident.model);
    sync_block();  // the model is copied before a commit changes it
  } else {
    copy_model(trainer.resident.model, *team.passed);
    sync_block();  // the model is whole, to be indexed
    build_index(trainer.resident.index, trainer.resident.model);
    ++progress.rollbacks;
  }
  progress.unaudited = false;
  return passed;
}

// A model that has passed would pass again, so the audits that fall due meanwhile need no counting.
INLINE void pass_due_audits(const Team& team, Progress& progress) {
  while (!progress.unaudited && progress.next_audit <= progress.step) {
    progress.audits += progress.next_audit > 0;
    bool was_last = progress.next_audit == team.last_step;
    progress.next_audit = was_last ? NEVER : least(progress.next_audit + team.guard_every, team.last_step);
  }
}

// Returns false if the team was told to halt, in which case nothing has changed.
INLINE bool play_round(Trainer& trainer, Progress& progress, const Batch* batches, Board& board, Board& next) {
  TrainShared& shared = trainer.shared;
  const Team& team = trainer.team;
  int span = least<i64>(team.window, team.stop - progress.step);
  bool auditing = progress.unaudited && progress.next_audit <= progress.step + span;

  sync_block();  // every thread has read the last round's `quiet`
  ONE_THREAD shared.quiet = span;
  clear_share(trainer, next);
  const Readings* readings = span && team.readings ? read_beforehand(trainer, batches[0], batches[0].count) : nullptr;
  if (trainer.member.ahead < span) score_share(trainer, batches[trainer.member.ahead], board, readings);
  if (auditing) audit_share(trainer, board);
  trainer.barrier.meet(shared.halting);
  if (shared.halting) return false;

  int quiet = choose_moves(trainer, batches, span, board);
  bool commits = quiet < span;
  if (auditing && progress.next_audit <= progress.step + quiet && !apply_guard(trainer, progress, board.admitted)) {
    quiet = progress.next_audit - progress.step;
    commits = false;
  }
  FOR_EACH(ahead, quiet) {
    if (shared.choices[ahead << team.slot_bits].refused) atomic_add(shared.refused, 1);
  }
  progress.step += quiet;
  pass_due_audits(team, progress);
  if (commits) {
    progress.last_move = commit(trainer, batches[quiet], quiet, board);
    progress.unaudited = true;
    ++progress.accepted;
    ++progress.step;
  }
  return true;
}

INLINE void train_block(const TrainArguments& arguments, TrainShared& shared, int block, int) {
  Member member = arguments.members[block];
  ONE_THREAD {
    shared.team = arguments.teams[member.team];
    shared.refused = 0;
    shared.halting = false;
  }
  sync_block();  // the team's settings are loaded
  const Team& team = shared.team;
  load_resident(shared.resident, *arguments.geometry, *team.model);
  Barrier barrier = {team.exchange->arrivals, team.size};
  Trainer trainer = {arguments, shared, shared.resident, team, member, block_scratch(arguments.scratch, block), barrier};

  Progress progress = *team.progress;
  i64 first_step = progress.step;
  Board* boards = team.exchange->boards;
  // A commit on the last batch can leave an audit due, which takes a round with no batches.
  for (int board = 0; progress.step < team.stop || progress.next_audit <= progress.step;) {
    int next = board == BOARDS - 1 ? 0 : board + 1;
    if (!play_round(trainer, progress, team.plan + (progress.step - first_step), boards[board], boards[next])) break;
    board = next;
  }

  sync_block();  // the last round's refusals are counted
  if (member.rank != 0) return;
  copy_model(*team.model, shared.resident.model);
  ONE_THREAD {
    progress.refused += shared.refused;
    progress.corrupt = team.progress->corrupt;
    *team.progress = progress;
  }
}

KERNEL(train, TrainArguments, TrainShared)
