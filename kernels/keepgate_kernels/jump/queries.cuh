// The steps that fill the port read's tables. No two slots of a table serve the same row, so all of them
// move at once and each move's gain is exact. Codes are distinct, so a hit is a query that is the target's code.
#pragma once
#include "sweep.cuh"

// One row is too thin a reason to overrule what all of a token's rows have shown.
constexpr int TWO_ROWS = 2;

// Leaves in `best`, for each slot, the key and target that would gain most rows. The rows are visited a target
// at a time, so one count for each address does the work of a count for each address and target.
template <class AddressOf, class QueryOf>
INLINE void weigh_jumps(Sweep& sweep, int key_bits, AddressOf address_of, QueryOf query_of) {
  const Evidence& evidence = sweep.evidence;
  i32* addresses = sweep.task.addresses;
  u64* best = sweep.task.notes->best[0];
  sweep.for_each_row([&](u32 number, const Row& row) {
    int address = addresses[number] = address_of(row);
    if (address != NONE && sweep.is_hit(query_of(row), row)) sweep.count(address, -1);
  });
  sweep.for_each_token([&](int target) {
    u32 first = target ? evidence.target_ends[target - 1] : 0;
    u32 end = evidence.target_ends[target];
    sweep.share_out(first, end, [&](u32 i) {
      int address = addresses[u32(evidence.by_target[i])], rows = merge_equal(address);
      if (address == NONE || !rows) return;
      int gain = sweep.team.add(sweep.task.tally[address], rows) + rows;
      int key = address & ((1 << key_bits) - 1);
      if (gain > 0) sweep.team.raise(best[address >> key_bits], offer(gain, key << TOKEN_BITS | target));
    });
    sweep.team.meet(sweep.halted);  // the target's rows are all counted before they are taken off again
    sweep.share_out(first, end, [&](u32 i) {
      if (int address = addresses[u32(evidence.by_target[i])]; address != NONE) sweep.count(address, -1);
    });
  });
}

// With `together`, a token's sixteen queries move as one.
INLINE void learn_queries(Sweep& sweep, bool together) {
  PortTables& tables = *sweep.task.tables;
  weigh_jumps(
      sweep, 0, [&](const Row& row) { return row.last() * ROOTS + (together ? 0 : port_of(tables, row)); },
      [&](const Row& row) { return tables.queries[row.last()][port_of(tables, row)]; });
  if (!sweep.goes_on_alone()) return;
  FOR_EACH(slot, sweep.model.vocabulary * ROOTS) {
    int token = slot >> 4;
    int port = slot & 15;
    u64 best = sweep.task.notes->best[token][together ? 0 : port];
    if (gain_of(best) < (together ? 1 : TWO_ROWS)) continue;
    tables.queries[token][port] = sweep.model.codes[choice_of(best)];
    if (!together || port == 0) sweep.count_move();
  }
}

INLINE void learn_ports(Sweep& sweep) {
  PortTables& tables = *sweep.task.tables;
  sweep.for_each_row([&](u32, const Row& row) {
    if (row.length == 1) return;
    int first = row.tokens[row.length - 2] * ROOTS;
    for (int port = 0; port < ROOTS; ++port) {
      if (sweep.is_hit(tables.queries[row.last()][port], row)) sweep.count(first + port);
    }
  });
  if (!sweep.goes_on_alone()) return;
  FOR_EACH(token, sweep.model.vocabulary) {
    const i32* hits = sweep.task.tally + token * ROOTS;
    int best = tables.ports[token];
    for (int port = 0; port < ROOTS; ++port) {
      if (hits[port] > hits[best]) best = port;
    }
    if (best != tables.ports[token]) sweep.count_move();
    tables.ports[token] = best;
  }
}

INLINE void learn_copy_gates(Sweep& sweep) {
  i32* gains = sweep.task.tally;
  sweep.for_each_row([&](u32, const Row& row) {
    Pointer pointer = copy_pointer(row);
    if (!pointer.match) return;
    int gain = int(pointer.token == row.target()) - int(sweep.is_hit(sweep.read(row), row));
    if (gain) sweep.team.add(gains[row.last() * MAX_MATCH + pointer.match - 1], gain);
  });
  if (!sweep.goes_on_alone()) return;
  FOR_EACH(gate, sweep.model.vocabulary * MAX_MATCH) {
    if (gains[gate] < TWO_ROWS) continue;
    sweep.task.tables->copy_gates[gate >> 2][gate & 3] = 1;
    sweep.count_move();
  }
}

// This look and the longer ones are still empty.
INLINE void learn_look(Sweep& sweep) {
  PortTables& tables = *sweep.task.tables;
  int look = sweep.task.look;
  auto address_of = [&](const Row& row) {
    int found = NONE;
    for_each_look(sweep.geometry, tables, row, look + 1, [&](int visited, int address) {
      if (visited == look) found = address;
    });
    return found;
  };
  weigh_jumps(sweep, KEY_BITS, address_of, [&](const Row& row) { return sweep.read(row); });
  if (!sweep.goes_on_alone()) return;
  FOR_EACH(slot, LOOK_SLOTS) {
    u64 best = sweep.task.notes->best[slot >> 4][slot & 15];
    if (gain_of(best) == 0) continue;
    tables.look_keys[look][slot] = choice_of(best) >> TOKEN_BITS;
    tables.look_queries[look][slot] = sweep.model.codes[token_of(choice_of(best))];
    sweep.count_move();
  }
}
