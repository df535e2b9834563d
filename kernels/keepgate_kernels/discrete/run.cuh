// What Python tells the training kernel about each run and each block.
#pragma once
#include "scoring.cuh"

constexpr int MAX_SLOTS = 256;  // coordinates scored in one round, over all its batches
constexpr int BOARDS = 3;

// The schedule never depends on the model, so Python lays it out beforehand.
struct Batch {
  u32 first_row;
  u16 coordinate;  // the first of `count`
  u16 count;
};

// With the model and the last one that passed the guard, this is all of a run's state.
struct Progress {
  i64 step;
  i64 accepted;
  i64 refused;
  i64 audits;
  i64 rollbacks;
  i64 next_audit;
  i32 floor;      // the fewest admitted rows that pass the guard
  u8 unaudited;   // the model has changed since it last passed
  u8 last_move;   // of the latest commit
  u8 corrupt;     // a committed value did not read back
};

// Where a team adds up one round. A round fills one board and clears the next, while the third may
// still be read by a block that lags.
struct Board {
  Choice choices[MAX_SLOTS];  // by batch << slot_bits | coordinate; written whole, so never cleared
  i64 admitted;
  i64 joint_loss;
  Tally tallies[MAX_SLOTS];   // in the same order
};

struct Exchange {
  i64 arrivals[2];
  Board boards[BOARDS];
};

struct Team {
  Model* model;
  Model* passed;
  Progress* progress;
  Exchange* exchange;  // zero at launch
  const Batch* plan;   // from the step at launch up to `stop`
  u8* eligible;        // by board, batch of the round and row; BVG-K only
  Readings* readings;  // if the team makes a batch's reads beforehand
  i64 stop;
  i64 last_step;
  u32 training_rows;   // the guard's rows come after these
  u32 reciprocal;      // of training_rows, for wrap()
  i32 batch_rows;
  i32 guard_rows;      // 0 with no guard
  i32 guard_every;
  i32 guard_slack;
  i32 size;
  i32 window;          // batches scored in a round
  i32 groups;          // blocks that share a batch's coordinates
  i32 parts;           // blocks that share a batch's rows
  i32 tile_rows;       // how many of them a block takes at once
  i32 auditors;        // the team's last blocks share the guard's rows
  i32 slot_bits;
  bool has_one_tile;   // to a batch
};

struct Member {
  i32 team;
  i32 rank;
  i32 ahead;  // its batch of the round; `window` or more if it only audits
  i32 group;
  i32 part;
};
