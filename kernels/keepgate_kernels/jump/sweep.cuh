// What the steps of the jump rule share. A team of blocks counts a run's rows, and its first block makes the moves.
#pragma once
#include "port.cuh"
#include "ranking.cuh"
#include "team.cuh"
#include "warp.cuh"

constexpr int CODES = 65536;
constexpr int NEIGHBOURS = 8;
constexpr int ROWS_BETWEEN_POLLS = 65536;

// The training rows, and an index of them by target. Neither depends on a model.
struct Evidence {
  Rows rows;
  const u64* by_target;    // row numbers, in the low 32 bits
  const u32* target_ends;  // by token: where its stretch of `by_target` ends
  const u16* order;        // the tokens, the most frequent target first
};

// Zero at launch.
struct Notes {
  u64 best[MAX_VOCABULARY][ROOTS];  // by slot: the best offer so far
  u32 near[CODES];                  // by code: the rows that would gain from a token there
  i64 arrivals[2];
  u16 first_holder[CODES];
  u8 taken[CODES];
};

struct Task {
  Model* model;
  PortTables* tables;
  Notes* notes;
  i32* tally;      // zero at launch; a count for each address, or for each pair of tokens
  i32* addresses;  // by row
  i32 kind;
  i32 look;
  i32 moves;     // out: how many were committed
  i32 finished;  // out: a halted step leaves the model half changed, and is thrown away
};

struct SweepShared {
  Geometry geometry;
  Model model;
  Evidence evidence;
  Task task;
  bool halted;
};

// One block's view of its run's step.
struct Sweep {
  const Geometry& geometry;
  Model& model;
  const Evidence& evidence;
  Task& task;
  bool& halted;
  const i64* halt;
  Barrier team;
  int rank;

  // The same answer on every thread. It also waits for the team.
  INLINE bool halting() {
    sync_block();  // every thread has read the last answer
    ONE_THREAD halted = halted || (rank == 0 && global_load(*halt));
    team.meet(halted);
    return halted;
  }

  // The team's first block does the rest of the step, and the others must return.
  INLINE bool goes_on_alone() {
    team.size = 1;
    return rank == 0;
  }

  // Spreads visit(i) over the team, from `first` to below `end`.
  template <class Visit>
  INLINE void share_out(u32 first, u32 end, Visit visit) const {
    for (u32 i = first + rank * THREADS + thread_index(); i < end; i += team.size * THREADS) visit(i);
  }

  // Calls visit(number, row) on every training row, and waits for the team.
  template <class Visit>
  INLINE void for_each_row(Visit visit) {
    const Rows& rows = evidence.rows;
    u32 stride = ROWS_BETWEEN_POLLS * team.size;
    for (u32 first = 0; !halting() && first < rows.count; first += stride) {
      share_out(first, least(first + stride, rows.count), [&](u32 number) { visit(number, row_at(rows, model, number)); });
    }
  }

  // The whole team calls visit(token) on one token after another, and waits between and after them.
  template <class Visit>
  INLINE void for_each_token(Visit visit) {
    for (int place = 0; !halting() && place < model.vocabulary; ++place) visit(evidence.order[place]);
  }

  // Adds `sign` to a tally. Many rows meet at a frequent one, so a warp merges its own first.
  INLINE void count(int place, int sign = 1) const {
    if (int rows = merge_equal(place)) team.add(task.tally[place], sign * rows);
  }

  INLINE int pair(int first, int second) const { return first * model.vocabulary + second; }
  INLINE int pair_tally(int first, int second) const { return task.tally[pair(first, second)]; }
  INLINE bool is_hit(int query, const Row& row) const { return query == model.codes[row.target()]; }
  INLINE int read(const Row& row) const { return read_port(geometry, model, *task.tables, row); }
  INLINE void count_move() { atomic_add(task.moves, 1); }
};

// An offer orders as (gain descending, choice ascending), so atomic_max picks the same one in any order.
INLINE u64 offer(int gain, u32 choice) { return u64(gain) << 32 | ~choice; }
INLINE int gain_of(u64 offer) { return offer >> 32; }
INLINE int choice_of(u64 offer) { return ~u32(offer); }

// One of the eight codes a step away.
INLINE int neighbour(const Geometry& geometry, int code, int which) {
  int shift = 4 * (which >> 1);
  return (code & ~(15 << shift)) | geometry.neighbours[root_at(code, shift)][which & 1] << shift;
}
