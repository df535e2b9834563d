// A row's loss, without a scan of the vocabulary. The hinges need only the least distance to a rival,
// and a cell's inner codes are a 16 x 16 bitmap in which that takes four look-ups.
#pragma once
#include "cells.cuh"

constexpr int FAR = 64;  // steps to a rival that does not exist

// The stored codes that have no rival left on them, once the target and the moved token are lifted off,
// and the bit that each takes from its cell's columns.
struct Lifted {
  int target_code;
  int moved_code;
  u32 target_column;
  u32 moved_column;

  INLINE Lifted(const Resident& resident, const Edit& edit, int target) {
    const Index& index = resident.index;
    int stored = resident.model.codes[target];
    bool other_moved = edit.token != NONE && edit.token != target;
    int leaving = 1 + (other_moved && edit.from == stored);
    target_code = held_by_more_than(index, stored, leaving) ? NONE : stored;
    moved_code = other_moved && !held_by_more_than(index, edit.from, 1) ? edit.from : NONE;
    const u16* kept = index.columns[1 + (((target_code ^ moved_code) & ~0xf0) == 0)];
    target_column = 1u << (stored & 15) & ~kept[cell_of(stored)];
    moved_column = other_moved ? 1u << (edit.from & 15) & ~kept[cell_of(edit.from)] : 0;
  }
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
  int root = root_at(query, 4);
  const u8* neighbours = resident.geometry.neighbours[root];
  u32 same = inner_row(index, lifted, cell, root);
  u32 next = inner_row(index, lifted, cell, neighbours[0]) | inner_row(index, lifted, cell, neighbours[1]);
  u32 any = index.columns[0][cell];
  if (cell_of(lifted.target_code) == cell) any &= ~lifted.target_column;
  if (cell_of(lifted.moved_code) == cell) any &= ~lifted.moved_column;

  u32 on = rings[0], beside = rings[1];
  int steps = any ? 4 : FAR;
  steps = next | (any & beside) ? 3 : steps;
  steps = same | (next & beside) | (any & on) ? 2 : steps;
  steps = (same & beside) | (next & on) ? 1 : steps;
  return same & on ? 0 : steps;
}

struct RowLoss {
  int loss;
  int token_hinge;
  int address_hinge;
  int rival_steps;  // to the nearest rival token
  int reach;        // the place key beyond which no cell's tokens bear on the hinges or the crowding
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
  int entered = edit.token == target ? NONE : occupancy.entered;
  int entered_steps = pair_steps(geometry, query, edit.to);

  // The admitted cells are taken eight at a time and without a branch, so that their look-ups overlap.
  int reach = NONE;
  for (int left = model.kept_cells; left > 0;) {
    Places places = resident.index.nearest[cell_of(query)];
    if (reach != NONE || occupancy.changed()) places = places_after(geometry, occupancy, cell_of(query), reach, left);
    UNROLL
    for (int i = 0; i < PLACES; ++i) {
      if (THREADS == 1 && left == 0) break;
      int key = places[i], cell = key & (CELLS - 1), steps = key >> 8;
      int inner = least(inner_steps(resident, lifted, query, cell), cell == entered ? entered_steps : FAR);
      reach = left ? key : reach;
      bool is_admitted = (left > 0) & (key != EVERY_CELL), is_rival = is_admitted & (cell != target_cell);
      rival_token = least(rival_token, is_admitted ? steps + inner : FAR);
      rival_cell = least(rival_cell, is_rival ? steps : FAR);
      if (counts_crowds & is_rival) crowding += excess(cell);
      bool more_can_matter = (steps < rival_token) | (rival_cell == FAR) | counts_crowds;
      left = is_admitted & more_can_matter ? left - 1 : 0;
    }
  }

  int token_hinge = hinge(model.token_margin, code_steps(geometry, query, target_code), rival_token);
  int address_hinge = hinge(model.address_margin, pair_steps(geometry, cell_of(query), target_cell), rival_cell);
  int addressing = address_hinge;
  if (model.objective != OBJECTIVE_A) {
    auto counted = [&](int word) { return counts_crowds ? ~0ull : occupancy(word); };
    addressing = rank_hinge(resident, counted, query, target_cell);
  }
  int loss = 8 * (token_hinge + model.blocks * addressing + crowding);
  return {loss, token_hinge, address_hinge, rival_token, reach, rival_token < FAR};
}

// Does a move change what the loss reads of whole cells: which are occupied, or how crowded they are?
INLINE bool changes_cells(const Resident& resident, const Edit& edit) {
  Occupancy occupancy(resident.index, edit);
  return resident.model.objective == OBJECTIVE_OCCUPANCY ? occupancy.left != occupancy.entered : occupancy.changed();
}

// Can a move that `changes_cells` change the loss of a row whose query and target it leaves as they were?
INLINE bool bears_on_row(const Resident& resident, const Edit& edit, int query, int target, int reach) {
  if (resident.model.objective == OBJECTIVE_R) return true;
  auto matters = [&](int cell) {
    bool is_counted = resident.model.objective == OBJECTIVE_OCCUPANCY && cell == cell_of(resident.model.codes[target]);
    return is_counted | (place_key(resident.geometry, cell_of(query), cell) <= reach);
  };
  return matters(cell_of(edit.from)) | matters(cell_of(edit.to));
}
