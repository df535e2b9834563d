// The whole training loop in one launch. Every block of a run's team keeps its own copy of the model
// in shared memory and makes the same commits, so all that the team exchanges is sums and choices.
//
// Nearly every batch changes nothing. So a round scores a window of batches on the same model, takes
// them up to the first that commits, and drops the rest: the result is that of one batch at a time.
// The guard's count is made ahead in the same way, by blocks of its own.
#include "commit.cuh"
#include "shares.cuh"

constexpr i64 NEVER = 1ll << 62;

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
