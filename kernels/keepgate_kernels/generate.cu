// Greedy generation, the whole stream in one launch. A thread takes a cell, so a token costs the
// search of one cell, however many are admitted.
#include "port.cuh"
#include "ranking.cuh"
#include "read.cuh"

struct GenerateArguments {
  const Geometry* geometry;
  const Model* model;
  const PortTables* ports;
  i32* scratch;
  u16* tokens;  // the prompt, then room for the rest
  u8* repeats;
  i32 prompt;
  i32 total;
};

struct GenerateShared {
  Resident resident;
  Roster roster;
  u8 roots[MAX_BLOCKS];
  int best;
};

INLINE void generate_block(const GenerateArguments& arguments, GenerateShared& shared, int, int) {
  const Resident& resident = shared.resident;
  const Model& model = resident.model;
  u16* tokens = arguments.tokens;
  load_resident(shared.resident, *arguments.geometry, *arguments.model);
  build_roster(shared.roster, resident);
  FOR_EACH(position, arguments.prompt) arguments.repeats[position] = repeat_gap(tokens, position);

  int length = arguments.prompt;
  for (int position = arguments.prompt; position < arguments.total; ++position) {
    sync_block();  // the last token is written, and its ranking has been read
    length = tokens[position - 1] == START_MARKER ? 1 : least(length, model.context);
    Row row = {tokens + position - length, arguments.repeats + position - length, length};
    FOR_EACH(block, model.blocks) {
      shared.roots[block] = read_block(resident.geometry, model, Edit{}, row, block, arguments.scratch).root;
    }
    ONE_THREAD shared.best = NO_KEY;
    sync_block();  // the query's roots are written

    int query = model.read == READ_PORT ? read_port(resident.geometry, model, *arguments.ports, row)
                                        : join_roots(model, shared.roots);
    FOR_EACH(cell, CELLS) {
      if (resident.index.tokens_in[cell] == 0 || !is_admitted(resident, query, cell)) continue;
      int steps = pair_steps(resident.geometry, cell_of(query), cell);
      int best = NO_KEY;
      offer_tokens(resident, shared.roster, query, cell, steps, [&](int key) { best = least(best, key); });
      atomic_min(shared.best, best);
    }
    sync_block();  // every admitted cell has offered its best

    ONE_THREAD {
      tokens[position] = token_of(shared.best);
      if (model.read == READ_RELATION) arguments.repeats[position] = repeat_gap(tokens, position);
    }
    ++length;
  }
}

KERNEL(generate, GenerateArguments, GenerateShared)
