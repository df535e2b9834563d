// Looking at a model, as it is or with one coordinate moved. A move is scored through an Edit laid
// over the model, so any number of threads can try different moves on one shared copy.
#pragma once
#include "layout.cuh"

constexpr int NONE = -1;
constexpr int START_MARKER = 0;

INLINE int block_shift(const Model& model, int block) {
  if (block == 0) return 12;
  return block == model.blocks - 1 ? 8 : 8 - 4 * block;
}

INLINE int root_at(int code, int shift) { return (code >> shift) & 15; }
INLINE int cell_of(int code) { return code >> 8; }

// One of the sixteen two-bit entries of a row of Geometry::steps or Geometry::closeness.
INLINE int entry(u32 row, int root) { return (row >> (2 * root)) & 3; }

// Steps between two pairs of roots: two cells, or two inner codes.
INLINE int pair_steps(const Geometry& geometry, int a, int b) {
  int high = entry(geometry.steps[root_at(a, 4)], root_at(b, 4));
  return high + entry(geometry.steps[root_at(a, 0)], root_at(b, 0));
}

INLINE int code_steps(const Geometry& geometry, int a, int b) {
  return pair_steps(geometry, cell_of(a), cell_of(b)) + pair_steps(geometry, a, b);
}

struct Edit {
  int token = NONE;  // this token's code goes from `from` to `to`
  int from = NONE;
  int to = NONE;
  int slot = NONE;  // this frame or gate becomes `value`
  int value = 0;
};

INLINE int code_of(const Model& model, const Edit& edit, int token) {
  return token == edit.token ? edit.to : model.codes[token];
}

INLINE int read_value(const Model& model, const Edit& edit, int slot) {
  return slot == edit.slot ? edit.value : model.read_values[slot];
}

INLINE void copy_model(Model& to, const Model& from) {
  int unused = MAX_VOCABULARY - from.vocabulary;
  copy_chunks(&to, &from, sizeof(Model) - unused * sizeof(u16));
}

struct Row {
  const u16* tokens;  // oldest first; the target follows the last
  const u8* repeats;
  int length;

  INLINE int last() const { return tokens[length - 1]; }
  INLINE int target() const { return tokens[length]; }
};

INLINE Row row_at(const Rows& rows, const Model& model, u32 index) {
  int length = least<int>(rows.lengths[index], model.context);
  u32 start = rows.positions[index] - length;
  return {rows.tokens + start, rows.repeats + start, length};
}

// How far before `position` its token last stood, or 0 if that is beyond any row.
INLINE int repeat_gap(const u16* tokens, u32 position) {
  int reach = least<u32>(position, MAX_CONTEXT);
  for (int gap = 1; gap <= reach; ++gap) {
    if (tokens[position - gap] == tokens[position]) return gap;
  }
  return 0;
}
