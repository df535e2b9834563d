// A row's loss, without a scan of the vocabulary. The hinges need only the least distance to a rival,
// and a cell's inner codes are a 16 x 16 bitmap in which that takes four look-ups.
#pragma once
#include "cells.cuh"

constexpr int FAR = 64;  // steps to a rival that does not exist

// The stored codes that have no rival left on them, once the target and the moved token are lifted off.
struct Lifted {
  int target_code;
  int moved_code;

  INLINE Lifted(const Resident& resident, const Edit& edit, int target) {
    int stored = resident.model.codes[target];
    bool other_moved = edit.token != NONE && edit.token != target;
    int leaving = 1 + (other_moved && edit.from == stored);
    target_code = held_by_more_than(resident.index, stored, leaving) ? NONE : stored;
    moved_code = other_moved && !held_by_more_than(resident.index, edit.from, 1) ? edit.from : NONE;
  }

  INLINE bool touches(int cell) const { return cell_of(target_code) == cell || cell_of(moved_code) == cell; }
};

// The last roots of the rivals' codes that begin with these three.
INLINE u32 inner_row(const Index& index, const Lifted& lifted, int cell, int root) {
  int row = cell * ROOTS + root;
  u32 codes = reinterpret_cast<const u16*>(index.held[0])[row];
  if (lifted.target_code >> 4 == row) codes &= ~(1u << (lifted.target_code & 15));
  if (lifted.moved_code >> 4 == row) codes &= ~(1u << (lifted.moved_code & 15));
  return codes;
}

// The least distance from the query's inner code to that of a stored rival in this cell.
INLINE int inner_steps(const Resident& resident, const Lifted& lifted, int query, int cell) {
  const Index& index = resident.index;
  const u16* rings = resident.geometry.ring[root_at(query, 0)];
  auto steps_to = [&](u32 roots) { return roots & rings[0] ? 0 : roots & rings[1] ? 1 : roots ? 2 : FAR; };

  int root = root_at(query, 4);
  const u8* neighbours = resident.geometry.neighbours[root];
  u32 same = inner_row(index, lifted, cell, root);
  u32 next = inner_row(index, lifted, cell, neighbours[0]) | inner_row(index, lifted, cell, neighbours[1]);
  u32 any = index.inner_columns[cell];
  if (lifted.touches(cell)) {
    any = 0;
    for (int other = 0; other < ROOTS; ++other) any |= inner_row(index, lifted, cell, other);
  }
  return least(steps_to(same), least(1 + steps_to(next), 2 + steps_to(any)));
}

struct RowLoss {
  int loss;
  int token_hinge;
  int address_hinge;
  int reach;  // the place key beyond which no cell's tokens bear on the hinges or the crowding
  bool has_rival;
};

INLINE int hinge(int margin, int own_steps, int rival_steps) {
  return rival_steps >= FAR ? 0 : greatest(0, margin + STEP * (own_steps - rival_steps));
}

template <class Counted>
INLINE int rank_hinge(const Resident& resident, Counted counted, int query, int cell) {
  return greatest(0, place_of(resident.geometry, counted, cell_of(query), cell) - resident.model.kept_cells);
}

INLINE RowLoss row_loss(const Resident& resident, const Edit& edit, int query, int target) {
  const Geometry& geometry = resident.geometry;
  const Model& model = resident.model;
  Occupancy occupancy(resident.index, edit);
  Lifted lifted(resident, edit, target);
  int target_code = code_of(model, edit, target);
  int target_cell = cell_of(target_code);
  bool counts_crowds = model.objective == OBJECTIVE_OCCUPANCY;
  auto excess = [&](int cell) { return greatest(0, occupancy.tokens_in(cell) - model.crowd); };

  int rival_token = FAR;
  int rival_cell = FAR;
  int crowding = counts_crowds ? excess(target_cell) : 0;
  int reach = walk_cells(geometry, occupancy, cell_of(query), model.kept_cells, [&](int cell, int steps) {
    if (steps < rival_token) {
      int inner = inner_steps(resident, lifted, query, cell);
      if (cell == cell_of(edit.to) && edit.token != target) inner = least(inner, pair_steps(geometry, query, edit.to));
      rival_token = least(rival_token, steps + inner);
    }
    if (cell != target_cell) {
      rival_cell = least(rival_cell, steps);
      if (counts_crowds) crowding += excess(cell);
    }
    return steps < rival_token || rival_cell == FAR || counts_crowds;
  });

  int token_hinge = hinge(model.token_margin, code_steps(geometry, query, target_code), rival_token);
  int address_hinge = hinge(model.address_margin, pair_steps(geometry, cell_of(query), target_cell), rival_cell);
  int addressing = address_hinge;
  if (model.objective != OBJECTIVE_A) {
    auto counted = [&](int word) { return counts_crowds ? ~0ull : occupancy(word); };
    addressing = rank_hinge(resident, counted, query, target_cell);
  }
  int loss = 8 * (token_hinge + model.blocks * addressing + crowding);
  return {loss, token_hinge, address_hinge, reach, rival_token < FAR};
}

// Can moving a token change the loss of a row whose query it leaves as it was?
INLINE bool can_change_loss(const Resident& resident, const Edit& edit, int query, int target, int reach) {
  if (edit.token == target) return true;
  int left = cell_of(edit.from);
  int entered = cell_of(edit.to);
  if (place_key(resident.geometry, cell_of(query), left) <= reach) return true;
  if (place_key(resident.geometry, cell_of(query), entered) <= reach) return true;
  if (resident.model.objective == OBJECTIVE_R) return Occupancy(resident.index, edit).changed();
  int target_cell = cell_of(resident.model.codes[target]);
  return resident.model.objective == OBJECTIVE_OCCUPANCY && (left == target_cell || entered == target_cell);
}
