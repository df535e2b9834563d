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
  i32* tally = sweep.task.tally;
  i32* addresses = sweep.task.addresses;
  u64* best = sweep.task.notes->best[0];
  sweep.for_each_row([&](u32 number, const Row& row) {
    int address = addresses[number] = address_of(row);
    if (address != NONE && sweep.is_hit(query_of(row), row)) atomic_add(tally[address], -1);
  });
  sweep.for_each_token([&](int target) {
    u32 first = target ? evidence.target_ends[target - 1] : 0;
    int count = evidence.target_ends[target] - first;
    FOR_EACH(i, count) {
      int address = addresses[evidence.by_target[first + i]];
      if (address == NONE) continue;
      int gain = atomic_add(tally[address], 1) + 1;
      int key = address & ((1 << key_bits) - 1);
      if (gain > 0) atomic_max(best[address >> key_bits], offer(gain, key << TOKEN_BITS | target));
    }
    sync_block();
    FOR_EACH(i, count) {
      int address = addresses[evidence.by_target[first + i]];
      if (address != NONE) atomic_add(tally[address], -1);
    }
  });
}

// With `together`, a token's sixteen queries move as one.
INLINE void learn_queries(Sweep& sweep, bool together) {
  PortTables& tables = *sweep.task.tables;
  weigh_jumps(
      sweep, 0, [&](const Row& row) { return row.last() * ROOTS + (together ? 0 : port_of(tables, row)); },
      [&](const Row& row) { return tables.queries[row.last()][port_of(tables, row)]; });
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
    i32* hits = sweep.task.tally + row.tokens[row.length - 2] * ROOTS;
    for (int port = 0; port < ROOTS; ++port) {
      if (sweep.is_hit(tables.queries[row.last()][port], row)) atomic_add(hits[port], 1);
    }
  });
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
    atomic_add(gains[row.last() * MAX_MATCH + pointer.match - 1], gain);
  });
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
  FOR_EACH(slot, LOOK_SLOTS) {
    u64 best = sweep.task.notes->best[slot >> 4][slot & 15];
    if (gain_of(best) == 0) continue;
    tables.look_keys[look][slot] = choice_of(best) >> TOKEN_BITS;
    tables.look_queries[look][slot] = sweep.model.codes[token_of(choice_of(best))];
    sweep.count_move();
  }
}
