// The query that a model's read gives for each row, and nothing more.
#include "panel.cuh"

struct QueryArguments {
  const Geometry* geometry;
  const Model* model;
  const PortTables* ports;
  Rows rows;
  i32* scratch;
  u16* queries;
};

struct QueryShared {
  Resident resident;
  Tile tile;
};

INLINE void query_block(const QueryArguments& arguments, QueryShared& shared, int block, int blocks) {
  load_resident(shared.resident, *arguments.geometry, *arguments.model);
  read_panel(shared.tile, shared.resident, arguments, block, blocks,
             [&](u32 row, int query, int) { arguments.queries[row] = query; });
}

KERNEL(query, QueryArguments, QueryShared)
