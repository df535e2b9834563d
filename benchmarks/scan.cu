// The two simple rungs that the trainer is measured against. Both score a vector coordinate's sixteen
// moves by scanning the vocabulary for every row and move. The ordinary one has a thread for each move
// (lanes = 1); the row-parallel one has a thread for each row and move (lanes = rows). Objective A only.
#include "../discrete/moves.cuh"
#include "read.cuh"

constexpr int NO_RIVAL = 999;

struct ScanArguments {
  const Geometry* geometry;
  const Model* model;
  Rows rows;
  i32* losses;  // by row and move; NONE where there is no rival token
  i32 coordinate;
  i32 lanes;
};

INLINE int scan_loss(const Geometry& geometry, const Model& model, const Edit& edit, const Row& row) {
  u8 roots[MAX_BLOCKS];
  for (int block = 0; block < model.blocks; ++block) {
    roots[block] = read_block(geometry, model, edit, row, block, nullptr).root;
  }
  int query = join_roots(model, roots);
  int target = code_of(model, edit, row.target());

  bool occupied[CELLS] = {};
  for (int token = 0; token < model.vocabulary; ++token) occupied[cell_of(code_of(model, edit, token))] = true;
  bool admitted[CELLS] = {};
  int rival_cell = NO_RIVAL;
  for (int steps = 0, kept = 0; kept < model.kept_cells && steps <= 4; ++steps) {
    for (int cell = 0; cell < CELLS && kept < model.kept_cells; ++cell) {
      if (!occupied[cell] || pair_steps(geometry, cell_of(query), cell) != steps) continue;
      admitted[cell] = true;
      ++kept;
      if (cell != cell_of(target)) rival_cell = least(rival_cell, steps);
    }
  }
  int rival = NO_RIVAL;
  for (int token = 0; token < model.vocabulary; ++token) {
    int code = code_of(model, edit, token);
    if (token != row.target() && admitted[cell_of(code)]) rival = least(rival, code_steps(geometry, query, code));
  }
  if (rival == NO_RIVAL) return NONE;

  int token_lead = rival - code_steps(geometry, query, target);
  int cell_lead = rival_cell - pair_steps(geometry, cell_of(query), cell_of(target));
  int token_hinge = greatest(0, model.token_margin - STEP * token_lead);
  int address_hinge = greatest(0, model.address_margin - STEP * cell_lead);
  return 8 * (token_hinge + model.blocks * address_hinge);
}

// A block for each lane.
INLINE void scan_block(const ScanArguments& arguments, NoShared&, int lane, int) {
  const Geometry& geometry = *arguments.geometry;
  const Model& model = *arguments.model;
  Coordinate coordinate = coordinate_at(model, arguments.coordinate);
  FOR_EACH(move, MOVES) {
    Edit edit = edit_for(geometry, model, coordinate, move);
    for (u32 r = lane; r < arguments.rows.count; r += arguments.lanes) {
      arguments.losses[r * MOVES + move] = scan_loss(geometry, model, edit, row_at(arguments.rows, model, r));
    }
  }
}

KERNEL(scan, ScanArguments, NoShared)
