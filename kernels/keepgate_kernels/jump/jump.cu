// One step of the jump rule for each of several runs. Every choice is a maximum or a sum of whole counts,
// so the order in which threads arrive cannot change it.
#include "gather.cuh"
#include "queries.cuh"
#include "turn.cuh"

constexpr int KIND_TURN = 0;
constexpr int KIND_SUCCESSORS = 1;
constexpr int KIND_QUERIES = 2;
constexpr int KIND_PORTS = 3;
constexpr int KIND_COPY = 4;
constexpr int KIND_LOOK = 5;
constexpr int KIND_GATHER = 6;

struct JumpArguments {
  const Geometry* geometry;
  const i64* halt;
  Evidence evidence;
  Task* tasks;
  i32 team_size;
};

struct JumpShared {
  SweepShared sweep;
  Turning turning;
  u64 best_code;
};

INLINE void jump_block(const JumpArguments& arguments, JumpShared& shared, int block, int) {
  SweepShared& own = shared.sweep;
  int run = divisor_of(arguments.team_size).divide(block);
  Task& task = arguments.tasks[run];
  copy_chunks(&own.geometry, arguments.geometry, sizeof(Geometry));
  copy_model(own.model, *task.model);
  ONE_THREAD {
    own.evidence = arguments.evidence;
    own.task = task;
    own.halted = false;
  }
  sync_block();  // shared memory is loaded
  Barrier team = {own.task.notes->arrivals, arguments.team_size};
  Sweep sweep = {own.geometry, own.model, own.evidence, own.task, own.halted, arguments.halt, team, block - run * team.size};

  int kind = sweep.task.kind;
  if (kind == KIND_TURN) learn_turn(sweep, shared.turning);
  if (kind == KIND_SUCCESSORS || kind == KIND_QUERIES) learn_queries(sweep, kind == KIND_SUCCESSORS);
  if (kind == KIND_PORTS) learn_ports(sweep);
  if (kind == KIND_COPY) learn_copy_gates(sweep);
  if (kind == KIND_LOOK) learn_look(sweep);
  if (kind == KIND_GATHER) gather(sweep, shared.best_code);
  if (sweep.rank != 0) return;
  sync_block();  // every move is made and counted

  copy_model(*sweep.task.model, sweep.model);
  ONE_THREAD {
    task.moves = sweep.task.moves;
    task.finished = !sweep.halted;
  }
}

KERNEL(jump, JumpArguments, JumpShared)
