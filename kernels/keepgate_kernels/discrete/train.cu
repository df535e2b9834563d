// The whole training loop in one launch. Every block of a run's team keeps its own copy of the model
// in shared memory and makes the same commits, so all that the team exchanges is sums and choices.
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
  int board = 0;  // of this round

  // Which rows of a batch of this round were eligible.
  INLINE u8* eligible(int ahead) const { return team.eligible + (board * team.window + ahead) * team.batch_rows; }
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

// Returns how many rows the tile has. The caller ends the phase.
INLINE int stand_on_batch(Trainer& trainer, const Batch& batch, int first, const Readings* readings) {
  const Team& team = trainer.team;
  int count = least(team.tile_rows, team.batch_rows - first);
  auto index_of = [&](int r) { return wrap(batch.first_row + first + r, team.training_rows, team.reciprocal); };
  stand(trainer.shared.scoring, trainer.resident, trainer.arguments.rows, count, index_of, trainer.scratch,
        readings ? readings->standing + first : nullptr);
  return count;
}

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

INLINE void score_share(Trainer& trainer, Batch batch, Board& board, const Readings* readings) {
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
  i64* words = &board.admitted;
  int count = reinterpret_cast<i64*>(board.tallies + (team.window << team.slot_bits)) - words;
  for (int i = trainer.member.rank * THREADS + thread_index(); i < count; i += team.size * THREADS) words[i] = 0;
}

// Returns how many of the round's batches come before the first that commits.
INLINE int gather_choices(Trainer& trainer, const Batch* batches, int span, const Board& board) {
  TrainShared& shared = trainer.shared;
  int bits = trainer.team.slot_bits;
  FOR_EACH(slot, span << bits) {
    int ahead = slot >> bits;
    Choice choice = shared.choices[slot] = board.choices[slot];
    if ((slot - (ahead << bits) < batches[ahead].count) & (choice.move != 0)) atomic_min(shared.quiet, ahead);
  }
  sync_block();  // the choices are written, and `quiet` is their first commit
  return shared.quiet;
}

// Makes, or unmakes, the moves of the coordinates in a mask.
INLINE void toggle_moves(Resident& resident, const Batch& batch, const Choice* choices, u64 mask) {
  FOR_EACH(k, batch.count) {
    if ((mask >> k) & 1) toggle(resident, batch.coordinate + k, choices[k]);
  }
  sync_block();  // the model is whole, to be indexed
  refresh_index(resident.index, resident.geometry, resident.model);
}

// The loss of the model as it now stands, on the rows that were eligible before it changed. If they are
// one tile, each block scores it sooner than the team could meet.
INLINE i64 joint_loss(Trainer& trainer, const Batch& batch, int ahead, Board& board) {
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
INLINE int commit(Trainer& trainer, Batch batch, int ahead, Board& board) {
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
INLINE bool apply_guard(Trainer& trainer, Progress& progress, int admitted) {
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

  int quiet = gather_choices(trainer, batches, span, board);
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
  while (progress.step < team.stop || progress.next_audit <= progress.step) {
    int next = trainer.board == BOARDS - 1 ? 0 : trainer.board + 1;
    const Batch* batches = team.plan + (progress.step - first_step);
    if (!play_round(trainer, progress, batches, boards[trainer.board], boards[next])) break;
    trainer.board = next;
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
