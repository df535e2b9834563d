// A row's loss, without a scan of the vocabulary. The hinges need only the least distance to a rival,
// and a cell's inner codes are a 16 x 16 bitmap in which that takes four look-ups.
#pragma once
#include "cells.cuh"

constexpr int FAR = 64;  // steps to a rival that does not exist

// What a query needs of a cell's inner codes: four sets of last roots, two to a word.
struct InnerSets {
  u32 same_and_any;  // of the codes whose first root is the query's; of all codes
  u32 next;          // of those whose first root is one neighbour of the query's; the other
};

// Finds the stored rivals nearest to a query. The target and the moved token are lifted off their codes first.
struct InnerSearch {
  struct Lifted {
    int cell;  // NONE if a rival is left on the code
    InnerSets bits;
  };

  const Index& index;
  int root, left, right;  // the first root of the query's inner code, and its neighbours
  u32 on, beside;         // its last root as a set, and that one's neighbours
  Lifted target, moved;

  INLINE InnerSearch(const Resident& resident, const Edit& edit, int query, int target_token) : index(resident.index) {
    const Geometry& geometry = resident.geometry;
    root = root_at(query, 4), left = geometry.neighbours[root][0], right = geometry.neighbours[root][1];
    on = geometry.ring[root_at(query, 0)][0], beside = geometry.ring[root_at(query, 0)][1];

    int stored = resident.model.codes[target_token];
    bool other_moved = edit.token != NONE && edit.token != target_token;
    bool target_empties = !held_by_more_than(index, stored, 1 + (other_moved && edit.from == stored));
    bool moved_empties = other_moved && !held_by_more_than(index, edit.from, 1);
    bool from_one_column = target_empties && moved_empties && ((stored ^ edit.from) & ~0xf0) == 0;
    const u16* kept = index.columns[1 + from_one_column];
    target = target_empties ? lift(stored, kept) : Lifted{NONE};
    moved = moved_empties ? lift(edit.from, kept) : Lifted{NONE};
  }

  INLINE Lifted lift(int code, const u16* kept_columns) const {
    u32 bit = 1u << root_at(code, 0);
    int first = root_at(code, 4);
    u32 same_and_any = (first == root ? bit : 0) | (bit & ~kept_columns[cell_of(code)]) << 16;
    return {cell_of(code), {same_and_any, first == left ? bit : first == right ? bit << 16 : 0}};
  }

  // The least distance from the query's inner code to that of a rival in this cell.
  INLINE int steps_in(int cell) const {
    const u16* rows = reinterpret_cast<const u16*>(index.held[0]) + cell * ROOTS;
    u32 same_and_any = rows[root] | u32(index.columns[0][cell]) << 16, next = rows[left] | u32(rows[right]) << 16;
    if (cell == target.cell) same_and_any &= ~target.bits.same_and_any, next &= ~target.bits.next;
    if (cell == moved.cell) same_and_any &= ~moved.bits.same_and_any, next &= ~moved.bits.next;

    constexpr u32 BOTH = 0x10001;
    int steps = same_and_any ? 4 : FAR;
    steps = next | (same_and_any & beside << 16) ? 3 : steps;
    steps = (next & beside * BOTH) | (same_and_any & (0xffff | on << 16)) ? 2 : steps;
    steps = (next & on * BOTH) | (same_and_any & beside) ? 1 : steps;
    return same_and_any & on ? 0 : steps;
  }
};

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
  InnerSearch search(resident, edit, query, target);
  int target_code = code_of(model, edit, target);
  int target_cell = cell_of(target_code);
  bool counts_crowds = model.objective == OBJECTIVE_OCCUPANCY;
  auto excess = [&](int cell) { return greatest(0, occupancy.tokens_in(cell) - model.crowd); };

  int rival_token = FAR;
  int rival_cell = FAR;
  int crowding = counts_crowds ? excess(target_cell) : 0;
  int entered = edit.token == target ? NONE : occupancy.entered;
  int entered_steps = pair_steps(geometry, query, edit.to);

  // A card takes the admitted cells two at a time and without a branch, so that their look-ups overlap.
  // Few rows need all eight.
  int reach = NONE;
  for (int left = model.kept_cells; left > 0;) {
    Places places = resident.index.nearest[cell_of(query)];
    if (reach != NONE || occupancy.changed()) places = places_after(geometry, occupancy, cell_of(query), reach, left);
    UNROLL_IN_PAIRS
    for (int i = 0; i < PLACES; ++i) {
      if ((THREADS == 1 || !(i & 1)) && left == 0) break;
      int key = places[i], cell = key & (CELLS - 1), steps = key >> 8;
      int inner = least(search.steps_in(cell), cell == entered ? entered_steps : FAR);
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
