// What Python hands to every kernel. Python reads these constants and structs from this text, so a
// struct has one plain field a line.
#pragma once
#include "portable.cuh"

constexpr int ROOTS = 16;
constexpr int FRAMES = 64;
constexpr int MOVES = 16;
constexpr int CELLS = 256;
constexpr int CELL_WORDS = 4;  // 64-bit words in a mask of cells
constexpr int EDGE_KINDS = 5;
constexpr int MAX_VOCABULARY = 8192;
constexpr int MAX_BLOCKS = 4;
constexpr int MAX_CONTEXT = 243;
constexpr int MAX_NODES = 364;
constexpr int MAX_READ_VALUES = 64;
constexpr int STEP = 4;  // every distance is a multiple of this, and the kernels count in steps

constexpr int READ_LAST = 0;
constexpr int READ_ROUTE = 1;
constexpr int READ_FLOCK = 2;
constexpr int READ_RELATION = 3;
constexpr int READ_TURN = 4;
constexpr int READ_PORT = 5;

constexpr int OBJECTIVE_A = 0;
constexpr int OBJECTIVE_R = 1;
constexpr int OBJECTIVE_OCCUPANCY = 2;

struct alignas(16) Geometry {
  u64 rows_at[ROOTS][3][CELL_WORDS];  // the cells whose first root is 0, 1 or 2 steps from this one
  u64 vector[ROOTS];                  // a signed byte for each component, summed into one number
  u32 steps[ROOTS];                   // D / STEP to each root, two bits each
  u32 closeness[ROOTS];               // the rank of (D, H) to each root, two bits each
  u16 ring[ROOTS][4];                 // masks of the roots 0, 1, 2 and 3 steps away
  u8 neighbours[ROOTS][2];            // the two roots one step away
  u8 axis[ROOTS][2];                  // where a root's two components are
  i8 component[ROOTS][2];
  u8 act[FRAMES][ROOTS];
  u8 compose[FRAMES][FRAMES];
  u8 carry[ROOTS][ROOTS];
  u8 branch[ROOTS][4];
  u8 first_move[ROOTS][MOVES];        // the first move that turns this root as that move does
  u8 frontier_size[256];              // by row length
  u8 frontier[256][12];               // by row length: where each of its frontier's nodes starts, then its end
  u8 first_port[ROOTS][ROOTS];        // by number of ports and probe
  u8 next_port[ROOTS][ROOTS];         // by `here` and probe
  u8 consensus[ROOTS][ROOTS][ROOTS];
};

// A code is four nibbles: block 0, the last block, block 1, block 2. So its high byte is its cell,
// and its low byte, the "inner" code, is zero wherever a model has fewer than four blocks.
struct alignas(16) Model {
  i32 vocabulary;
  i32 blocks;
  i32 context;
  i32 stages;
  i32 kept_cells;
  i32 read;
  i32 flock_kept;
  i32 sweeps;
  i32 objective;
  i32 token_margin;
  i32 address_margin;
  i32 crowd;
  i8 read_values[MAX_READ_VALUES];  // frames or gates
  u16 codes[MAX_VOCABULARY];
};

struct Rows {
  const u16* tokens;
  const u8* repeats;     // by position: how far back the same token last was, or 0; relation only
  const u32* positions;  // by row: where its target is
  const u8* lengths;     // by row: tokens before the target in its document, at most MAX_CONTEXT
  u32 count;
};
