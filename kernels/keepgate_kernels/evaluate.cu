// Scores a panel, a tile to a block. The hinges come from the code that training uses; the ranking
// looks only into the admitted cells that could still place a token in the first eight.
#include "loss.cuh"
#include "panel.cuh"
#include "ranking.cuh"

struct RowScore {
  u32 loss;
  u16 query;
  u16 candidates;
  u8 token_hinge;
  u8 address_hinge;
  u8 rank_hinge;
  u8 admitted;
  u8 top1;
  u8 top8;
  u8 rivalless;
};

struct RowDetail {
  i16 ranking[BEST];  // padded with NONE
  u16 cell_count;
  u8 cells[CELLS];
};

struct EvaluateArguments {
  const Geometry* geometry;
  const Model* model;
  const PortTables* ports;
  Rows rows;
  i32* scratch;
  RowScore* scores;
  RowDetail* details;  // optional
};

struct EvaluateShared {
  Resident resident;
  Roster roster;
  Tile tile;
};

INLINE RowScore score_row(const EvaluateShared& shared, int query, int target, RowDetail* detail) {
  const Resident& resident = shared.resident;
  Occupancy occupancy(resident.index, Edit{});
  Best best;
  int candidates = 0;
  int cells = 0;
  walk_cells(resident.geometry, occupancy, cell_of(query), NONE, [&](int key) {
    int cell = key & (CELLS - 1), steps = key >> 8;
    if (detail) detail->cells[cells] = cell;
    candidates += occupancy.tokens_in(cell);
    if (steps <= best.worst() >> TOKEN_BITS) {
      offer_tokens(resident, shared.roster, query, cell, steps, [&](int offered) { best.offer(offered); });
    }
    return ++cells < resident.model.kept_cells;
  });

  RowScore score = {};
  UNROLL
  for (int place = 0; place < BEST; ++place) {
    int token = best.keys[place] == NO_KEY ? NONE : token_of(best.keys[place]);
    if (detail) detail->ranking[place] = token;
    if (place == 0) score.top1 = token == target;
    score.top8 |= token == target;
  }
  if (detail) detail->cell_count = cells;

  RowLoss loss = row_loss(resident, Edit{}, query, target);
  score.loss = loss.loss;
  score.query = query;
  score.candidates = candidates;
  score.token_hinge = loss.token_hinge;
  score.address_hinge = loss.address_hinge;
  score.rank_hinge = rank_hinge(resident, occupancy, query, cell_of(resident.model.codes[target]));
  score.admitted = score.rank_hinge == 0;
  score.rivalless = !loss.has_rival;
  return score;
}

INLINE void evaluate_block(const EvaluateArguments& arguments, EvaluateShared& shared, int block, int blocks) {
  load_resident(shared.resident, *arguments.geometry, *arguments.model);
  build_roster(shared.roster, shared.resident);
  read_panel(shared.tile, shared.resident, arguments, block, blocks, [&](u32 row, int query, int target) {
    arguments.scores[row] = score_row(shared, query, target, arguments.details ? arguments.details + row : nullptr);
  });
}

KERNEL(evaluate, EvaluateArguments, EvaluateShared)
