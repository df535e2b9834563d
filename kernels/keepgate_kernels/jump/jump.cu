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
};

struct JumpShared {
  Sweep sweep;
  Turning turning;
  u64 best_code;
};

INLINE void jump_block(const JumpArguments& arguments, JumpShared& shared, int block, int) {
  Sweep& sweep = shared.sweep;
  Task& task = arguments.tasks[block];
  copy_chunks(&sweep.geometry, arguments.geometry, sizeof(Geometry));
  copy_model(sweep.model, *task.model);
  ONE_THREAD {
    sweep.evidence = arguments.evidence;
    sweep.task = task;
    sweep.halt = arguments.halt;
    sweep.halted = false;
  }
  sync_block();

  int kind = sweep.task.kind;
  if (kind == KIND_TURN) learn_turn(sweep, shared.turning);
  if (kind == KIND_SUCCESSORS || kind == KIND_QUERIES) learn_queries(sweep, kind == KIND_SUCCESSORS);
  if (kind == KIND_PORTS) learn_ports(sweep);
  if (kind == KIND_COPY) learn_copy_gates(sweep);
  if (kind == KIND_LOOK) learn_look(sweep);
  if (kind == KIND_GATHER) gather(sweep, shared.best_code);
  sync_block();

  copy_model(*sweep.task.model, sweep.model);
  ONE_THREAD {
    task.moves = sweep.task.moves;
    task.finished = !sweep.halted;
  }
}

KERNEL(jump, JumpArguments, JumpShared)
