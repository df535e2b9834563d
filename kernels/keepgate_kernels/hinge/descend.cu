// The whole training loop in one launch. A run's team of blocks shares out each batch's rows, meets,
// shares out the table's update, and meets again. The table stays in the card's L2 cache, and a pass
// over it serves a whole tile of rows.
#include "address.cuh"
#include "everyone.cuh"
#include "team.cuh"

constexpr int RIVAL_SET_HIGHEST = 0;
constexpr int RIVAL_SET_ALL = 1;
constexpr int RIVAL_SET_RANDOM = 2;

// From here on a float cannot hold a step of 1, so margins and roots are lost in rounding. Stopping here
// also means that no distance overflows when the last update is scored.
constexpr int DIVERGED = 16777216;

struct Outcome {
  i64 step;
  i64 not_finite;  // blocks that met such a loss
  i64 diverged;    // blocks that made such a weight
  i64 arrivals[2];
};

struct Descent {
  Table table;
  Objective objective;  // its gradient is zero at launch, and after each update
  Vector* weights;      // the float table: `table.seen`, unless that is snapped
  Vector* squares;      // of all gradients so far, summed
  float* losses;        // by row of the latest batch
  Outcome* outcome;     // zero at launch
  u64 seed;
  i64 step;
  i64 stop;
  i64 batches;
  u32 first_row;        // of the batch at `step`
  u32 reciprocal;       // of the number of rows, for wrap()
  i32 batch_rows;
  i32 rival_set;
  i32 spacing;          // non-targets for each rival
  float loss_scale;
  float learning_rate;  // 0 leaves the first batch's gradient to be read
  float pull;
  i32 size;             // of the team
  i32 tile_rows;
  i32 row_bits;
  bool address_term;
};

struct Seat {
  i32 run;
  i32 rank;
};

struct DescendArguments {
  const Geometry* geometry;
  const Turn* turns;
  const Descent* descents;
  const Seat* seats;
  Rows rows;
  const i64* halt;
};

struct DescendShared {
  Fixed fixed;
  Queries queries;
  Descent descent;
  Rivals rivals;
  union {
    Search search;
    Bearings bearings;
    Sweep sweep;
    Addressing addressing;
  };
  float address_hinges[MAX_TILE_ROWS];
  u32 not_finite;
  u32 diverged;
  bool halting;
};

// SplitMix64's output function.
INLINE u64 mix(u64 z) {
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ z >> 27) * 0x94d049bb133111ebull;
  return z ^ z >> 31;
}

// The non-targets stand in a ring, cut into stretches from a random place. Rival i is drawn from
// stretch i, so a row's rivals differ and every token is as likely. `visit` counts the run's rows.
INLINE int random_rival(const Descent& descent, int others, int target, u64 visit, int i) {
  u64 state = mix(descent.seed + visit);
  auto draw = [&](int number, int bound) { return int((mix(state + number) >> 32) * bound >> 32); };
  int place = draw(0, others) + i * descent.spacing + draw(1 + i, descent.spacing);
  if (place >= others) place -= others;
  return place + (place >= target);
}

// `first` is the tile's place in the batch.
INLINE void add_tile(DescendShared& shared, const Tile& tile, i64 step, int first) {
  const Descent& descent = shared.descent;
  Objective objective = descent.objective;
  if (descent.address_term) address_gradient(shared.addressing, tile, descent.table.roots, objective, shared.address_hinges);
  auto report = [&](int r, float hinges) {
    if (descent.address_term) hinges += shared.address_hinges[r];
    descent.losses[first + r] = hinges * descent.loss_scale;
    if (!is_finite(hinges)) atomic_or(shared.not_finite, 1u);
  };
  if (descent.rival_set == RIVAL_SET_ALL) return everyone_gradient(shared.sweep, tile, objective, report);

  bool searching = descent.rival_set == RIVAL_SET_HIGHEST;
  if (searching) find_nearest(shared.search, tile, objective.rivals, false);
  tile.for_rows(objective.rivals, [&](int r, int i) {
    u64 visit = step * descent.batch_rows + first + r;
    shared.rivals[i][r] = searching ? token_in(shared.search.best[i][r])
                                    : random_rival(descent, tile.vocabulary - 1, tile.queries.targets[r], visit, i);
  });
  sync_block();  // the rivals are written
  listed_gradient(shared.bearings, shared.rivals, tile, objective, report);
}

// AdaGrad. It is blind to the gradient's scale, so the whole-number sums serve as they are, and it leaves
// alone a vector that the batch did not reach. As the rate falls, a pull toward the vector's root grows,
// so that the export loses less.
INLINE void update(DescendShared& shared, const Tile& tile, int rank, i64 step) {
  const Descent& descent = shared.descent;
  const Geometry& geometry = shared.fixed.geometry;
  float rate = descent.learning_rate * (float(descent.batches - step) / float(descent.batches));
  float pull = descent.pull * (float(step) / float(descent.batches));
  Slopes* gradient = descent.objective.gradient;
  for (int i = rank * THREADS + thread_index(); i < tile.blocks * tile.vocabulary; i += descent.size * THREADS) {
    Slopes slopes = gradient[i];
    int reached = 0;
    for (int axis = 0; axis < AXES; ++axis) reached |= slopes.at[axis];
    if (!reached) continue;

    Vector weight = descent.weights[i];
    Vector squares = descent.squares[i];
    Vector home = vector_of(geometry, descent.table.roots[i]);
    bool in_range = true;
    UNROLL
    for (int axis = 0; axis < AXES; ++axis) {
      float slope = slopes.at[axis];
      squares.at[axis] += slope * slope;
      weight.at[axis] -= rate * (slope / square_root(greatest(squares.at[axis], 1.f)));
      weight.at[axis] += pull * (home.at[axis] - weight.at[axis]);
      in_range &= absolute(weight.at[axis]) < DIVERGED;
    }
    if (!in_range) atomic_or(shared.diverged, 1u);
    int root = nearest_root(geometry, weight);
    gradient[i] = Slopes{};
    descent.weights[i] = weight;
    descent.squares[i] = squares;
    descent.table.roots[i] = root;
    if (descent.table.seen != descent.weights) descent.table.seen[i] = vector_of(geometry, root);
  }
}

// Returns whether the team goes on.
INLINE bool meet(Barrier& barrier, DescendShared& shared) {
  sync_block();  // every thread has reported its faults
  ONE_THREAD shared.halting |= shared.not_finite || shared.diverged;
  barrier.meet(shared.halting);
  return !shared.halting;
}

INLINE void descend_block(const DescendArguments& arguments, DescendShared& shared, int block, int) {
  Seat seat = arguments.seats[block];
  load_fixed(shared.fixed, arguments.geometry, arguments.turns);
  ONE_THREAD {
    shared.descent = arguments.descents[seat.run];
    shared.not_finite = 0;
    shared.diverged = 0;
    shared.halting = false;
  }
  sync_block();  // shared memory is loaded
  const Descent& descent = shared.descent;
  const Table& table = descent.table;
  const Rows& rows = arguments.rows;
  Barrier barrier = {descent.outcome->arrivals, descent.size};
  const Model& model = *table.model;
  Tile tile = {shared.fixed, shared.queries, table.seen, model.vocabulary, model.blocks, descent.row_bits};

  i64 step = descent.step;
  for (u32 first_row = descent.first_row; step < descent.stop; ++step) {
    int stride = descent.size * descent.tile_rows;
    for (int first = seat.rank * descent.tile_rows; first < descent.batch_rows; first += stride) {
      tile.rows = least(descent.tile_rows, descent.batch_rows - first);
      sync_block();  // no thread still reads the last tile
      // This thread has no row to read, so its look at the flag costs no time.
      ONE_THREAD shared.halting = global_load(*arguments.halt) != 0;
      auto index_of = [&](int r) { return wrap(first_row + first + r, rows.count, descent.reciprocal); };
      read_queries(tile, table, rows, index_of);
      if (shared.halting) break;
      add_tile(shared, tile, step, first);
    }
    if (!meet(barrier, shared) || descent.learning_rate == 0) break;
    update(shared, tile, seat.rank, step);
    if (!meet(barrier, shared)) break;
    first_row = wrap(first_row + descent.batch_rows, rows.count, descent.reciprocal);
  }

  ONE_THREAD {
    global_add(descent.outcome->not_finite, shared.not_finite);
    global_add(descent.outcome->diverged, shared.diverged);
    if (seat.rank == 0) descent.outcome->step = step;
  }
}

KERNEL(descend, DescendArguments, DescendShared)
