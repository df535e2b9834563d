// The flock and relation reads, one block of one row on one thread or one warp. A node is a byte, a consensus of
// three is a table look-up, and the last sweep feeds the ranking directly, so a single sweep stores
// no scores at all.
#pragma once
#include "best.cuh"
#include "model.cuh"
#include "warp.cuh"

// Per thread, for relation with two sweeps or more. In global memory, because a card reserves local
// memory for every thread that it could ever run.
constexpr int SCRATCH_WORDS = 728;
static_assert(SCRATCH_WORDS == 2 * MAX_NODES);

// A sum of roots is eight bytes, each biased so that no component borrows from the next.
constexpr int BIAS = 64;
constexpr u64 ZERO_SUM = BIAS * 0x0101010101010101ull;

// The threads that make one read. They take each level's nodes in equal stretches.
template <bool BY_WARP>
struct Crew {
  static constexpr int SIZE = BY_WARP ? WARP : 1;

  static INLINE int lane() { return SIZE > 1 ? lane_index() : 0; }
  static INLINE int from(int count, int lane) { return least(count, lane * int(u32(count + SIZE - 1) / SIZE)); }
  static INLINE int from(int count) { return from(count, lane()); }
  static INLINE int to(int count) { return from(count, lane() + 1); }
  static INLINE int least_of(int value) { return SIZE > 1 ? warp_min(value) : value; }
  static INLINE void wait() { if (SIZE > 1) sync_warp(); }
};

using Alone = Crew<false>;

// Only a root's own two axes tell its distance from the sum apart from the origin's.
template <class Crew>
INLINE int snap(const Geometry& geometry, u64 sum, int terms) {
  int best = NO_KEY;
  NO_UNROLL
  for (int root = Crew::lane(); root < ROOTS; root += Crew::SIZE) {
    int distance = 0;
    int differing = 0;
    UNROLL
    for (int i = 0; i < 2; ++i) {
      int have = int((sum >> (8 * geometry.axis[root][i])) & 255) - BIAS;
      int want = terms * geometry.component[root][i];
      distance += magnitude(have - want) - magnitude(have);
      differing += (have != want) - (have != 0);
    }
    best = least(best, (distance * 8 + differing) * ROOTS + root);
  }
  return Crew::least_of(best) & 15;
}

INLINE int heading_block(const Model& model, int block) { return block == 0 ? model.blocks - 1 : 0; }

INLINE bool has_open_gate(const Model& model, const Edit& edit, int block) {
  bool open = false;
  for (int level = 0; level < model.stages; ++level) {
    open |= read_value(model, edit, block * model.stages + level) != 0;
  }
  return open;
}

// A node's byte is its heading, then its payload. Nodes are stored level by level.
INLINE int heading_of(int node) { return node >> 4; }

INLINE int carried(const Geometry& geometry, int node, int heading) {
  return geometry.act[geometry.carry[heading_of(node)][heading]][node & 15];
}

struct Level {
  int number;
  int first;  // its first node
  int count;
  int width;
  int first_child;

  INLINE Level above() const { return {number + 1, first + count, third(count), 3 * width, first}; }
};

INLINE Level leaves_of(const Row& row) { return {0, 0, row.length, 1, 0}; }

template <class Crew>
INLINE void grow_tree(const Geometry& geometry, const Model& model, const Edit& edit, const Row& row,
                      int block, u8* nodes) {
  int heading_shift = block_shift(model, heading_block(model, block));
  int payload_shift = block_shift(model, block);
  Crew::wait();  // the last read is done with the nodes
  for (int i = Crew::lane(); i < row.length; i += Crew::SIZE) {
    int code = code_of(model, edit, row.tokens[i]);
    nodes[i] = root_at(code, heading_shift) << 4 | root_at(code, payload_shift);
  }
  for (Level level = leaves_of(row).above(); level.count > 0; level = level.above()) {
    Crew::wait();  // the level below is whole
    for (int i = Crew::lane(); i < level.count; i += Crew::SIZE) {
      const u8* children = nodes + level.first_child + 3 * i;
      int heading = heading_of(children[0]);
      int second = carried(geometry, children[1], heading);
      int last = carried(geometry, children[2], heading);
      nodes[level.first + i] = heading << 4 | geometry.consensus[children[0] & 15][second][last];
    }
  }
  Crew::wait();  // the tree is whole
}

// One sweep over a level: calls add(i, change) for each node, reading the others through prev(node).
// A warp can make only the first sweep, in which nodes with one heading have one `prev`.
template <class Crew, class Prev, class Add>
INLINE void sweep(const Model& model, const Edit& edit, const Row& row, const u8* nodes, const Level& level,
                  Prev prev, Add add) {
  int gates[EDGE_KINDS];
  UNROLL
  for (int kind = 0; kind < EDGE_KINDS; ++kind) {
    gates[kind] = read_value(model, edit, model.blocks * model.stages + EDGE_KINDS * level.number + kind);
  }
  Level above = level.above();
  int from = Crew::from(level.count), to = Crew::to(level.count);
  int latest[ROOTS] = {};  // by heading, for a lone thread
  u32 met = 0;             // the headings so far, for a warp
  if (Crew::SIZE > 1) {
    for (int i = from; i < to; ++i) met |= 1 << heading_of(nodes[level.first + i]);
    met = warp_bits_before(met);
  }
  int before = from > 0 ? prev(level.first + from - 1) : 0;
  for (int i = from; i < to; ++i) {
    int node = level.first + i;
    int family = 0;
    int siblings = 0;
    int repeat = 0;
    if (level.number > 0) {
      int child = level.first_child + 3 * i;
      family = prev(child) + prev(child + 1) + prev(child + 2);
    } else {
      int gap = row.repeats[i];
      if (gap > 0 && gap <= i) repeat = prev(i - gap);
    }
    int parent = third(i);
    if (parent < above.count) {
      family += prev(above.first + parent);
      if (i > 3 * parent) siblings += before;
      if (i < 3 * parent + 2) siblings += prev(node + 1);
    }
    int heading = heading_of(nodes[node]);
    int alike = Crew::SIZE > 1 ? (met >> heading & 1) * prev(node) : latest[heading];
    add(i, gates[0] * family + gates[1] * siblings + gates[2] * before + gates[3] * repeat + gates[4] * alike);
    before = prev(node);
    if (Crew::SIZE > 1) met |= 1 << heading;
    else latest[heading] = before;
  }
}

// Every sweep but the last, which is run only for the levels that are read. Returns the scores.
template <class Nearness>
INLINE const i32* early_sweeps(const Model& model, const Edit& edit, const Row& row, const u8* nodes,
                               Nearness nearness, i32* scratch) {
  i32* scores = scratch + thread_index();
  i32* spare = scores + MAX_NODES * THREADS;
  for (Level level = leaves_of(row); level.count > 0; level = level.above()) {
    auto set = [&](int i, int change) { scores[(level.first + i) * THREADS] = change; };
    sweep<Alone>(model, edit, row, nodes, level, nearness, set);
  }
  for (int done = 1; done < model.sweeps - 1; ++done) {
    const i32* old = scores;
    auto prev = [&](int node) { return old[node * THREADS]; };
    for (Level level = leaves_of(row); level.count > 0; level = level.above()) {
      auto add = [&](int i, int change) { spare[(level.first + i) * THREADS] = prev(level.first + i) + change; };
      sweep<Alone>(model, edit, row, nodes, level, prev, add);
    }
    i32* filled = spare;
    spare = scores;
    scores = filled;
  }
  return scores;
}

template <class Crew>
INLINE int read_flock_by(const Geometry& geometry, const Model& model, const Edit& edit, const Row& row, int block,
                         u8* nodes, i32* scratch) {
  grow_tree<Crew>(geometry, model, edit, row, block, nodes);
  int heading = heading_of(nodes[row.length - 1]);
  u32 steps = geometry.steps[heading];
  u32 closeness = geometry.closeness[heading];
  auto nearness = [&](int node) { return 8 - STEP * entry(steps, heading_of(nodes[node])); };
  int sweeps = model.read == READ_RELATION ? (Crew::SIZE > 1 ? 1 : model.sweeps) : 0;
  const i32* scores = sweeps > 1 ? early_sweeps(model, edit, row, nodes, nearness, scratch) : nullptr;

  u64 sum = ZERO_SUM + geometry.vector[nodes[row.length - 1] & 15];
  int terms = 1;
  for (Level level = leaves_of(row); level.count > 0; level = level.above()) {
    int gate = read_value(model, edit, block * model.stages + level.number);
    int candidates = level.count - (level.count * level.width == row.length);
    if (gate == 0 || candidates == 0) continue;

    // Five sweeps keep a score within 720,000, so the whole ordering fits one 32-bit key.
    Best best;
    auto offer = [&](int i, int score) {
      int rank = entry(closeness, heading_of(nodes[level.first + i]));
      if (i < candidates) best.offer((-score * 4 + rank) * 256 + 255 - i);
    };
    if (sweeps == 0 || candidates <= model.flock_kept) {
      for (int i = candidates - 1 - Crew::lane(); i >= 0; i -= Crew::SIZE) offer(i, 0);
    } else if (sweeps == 1) {
      sweep<Crew>(model, edit, row, nodes, level, nearness, offer);
    } else {
      auto prev = [&](int node) { return scores[node * THREADS]; };
      auto finish = [&](int i, int change) { offer(i, prev(level.first + i) + change); };
      sweep<Alone>(model, edit, row, nodes, level, prev, finish);
    }

    int kept = least(candidates, model.flock_kept);
    u64 flock = ZERO_SUM;
    UNROLL
    for (int k = 0; k < BEST; ++k) {
      if (k >= kept) break;
      int key = Crew::least_of(best.keys[Crew::SIZE > 1 ? 0 : k]);
      if (Crew::SIZE > 1 && key == best.keys[0]) best.drop_least();
      int node = nodes[level.first + 255 - (key & 255)];
      flock += geometry.vector[carried(geometry, node, heading)];
    }
    sum += u64(i64(gate)) * geometry.vector[snap<Crew>(geometry, flock, kept)];
    ++terms;
  }
  return snap<Crew>(geometry, sum, terms);
}

NO_INLINE int read_flock(const Geometry& geometry, const Model& model, Edit edit, Row row, int block, i32* scratch) {
  u8 nodes[MAX_NODES];
  return read_flock_by<Alone>(geometry, model, edit, row, block, nodes, scratch);
}

INLINE bool can_read_by_warp(const Model& model) {
  return model.read == READ_FLOCK || (model.read == READ_RELATION && model.sweeps == 1);
}

// The whole warp calls this, and `nodes` is its own shared memory.
NO_INLINE int read_flock_by_warp(const Geometry& geometry, const Model& model, Edit edit, Row row, int block, u8* nodes) {
  return read_flock_by<Crew<true>>(geometry, model, edit, row, block, nodes, nullptr);
}
