// A row becomes a query, one block at a time. Each read also says what it looked at, so that a move
// is read again only where it can matter.
#pragma once
#include "flock.cuh"
#include "route.cuh"

constexpr int WHOLE_ROW = -2;

struct Reading {
  int root;
  int source;  // the one token read besides the last, or WHOLE_ROW
};

// `scratch` is the block's: SCRATCH_WORDS for each of its threads.
INLINE Reading read_block(const Geometry& geometry, const Model& model, const Edit& edit, const Row& row,
                          int block, i32* scratch) {
  int shift = block_shift(model, block);
  int last = row.last();
  int last_root = root_at(code_of(model, edit, last), shift);
  if (model.read == READ_ROUTE) {
    Route route = follow_route(geometry, model, edit, row.length, block, last_root);
    int source = row.tokens[route.position];
    return {geometry.act[route.frame][root_at(code_of(model, edit, source), shift)], source};
  }
  if (model.read == READ_TURN) return {geometry.act[1][last_root], last};
  if (model.read == READ_LAST || !has_open_gate(model, edit, block)) return {last_root, last};
  return {read_flock(geometry, model, edit, row, block, scratch), WHOLE_ROW};
}

// Can a move of this token's `moved_block` change what was read for `block`?
INLINE bool reads_vector(const Model& model, const Row& row, int block, int source, int token, int moved_block) {
  if (source != WHOLE_ROW) return moved_block == block && (token == source || token == row.last());
  if (moved_block != block && moved_block != heading_block(model, block)) return false;
  bool found = false;
  for (int i = 0; i < row.length; ++i) found |= row.tokens[i] == token;
  return found;
}

// Can a move of this frame or gate change what was read for `block`? Edge gates serve every block.
INLINE bool reads_slot(const Model& model, int block, int slot) {
  int level = slot - block * model.stages;
  return (level >= 0 && level < model.stages) || slot >= model.blocks * model.stages;
}

// Joins a row's roots into a code. Those of absent blocks are not looked at.
INLINE int join_roots(const Model& model, const u8* roots) {
  int code = 0;
  UNROLL
  for (int block = 0; block < MAX_BLOCKS; ++block) {
    if (block < model.blocks) code |= roots[block] << block_shift(model, block);
  }
  return code;
}

INLINE i32* block_scratch(i32* scratch, int block) { return scratch + i64(block) * SCRATCH_WORDS * THREADS; }
