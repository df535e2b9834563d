// Moves each token next to those that it is mistaken for, so that the writer ranks it high when it is not
// first. The queries that held its code follow it, so no prediction changes.
#pragma once
#include "sweep.cuh"

// Calls visit(code, rows) on each code next to a token that is mistaken for this one, or this one for it.
template <class Visit>
INLINE void for_each_near_code(Sweep& sweep, int token, Visit visit) {
  FOR_EACH(other, sweep.model.vocabulary) {
    int rows = sweep.pair_tally(token, other);
    if (rows == 0) continue;
    for (int which = 0; which < NEIGHBOURS; ++which) {
      visit(neighbour(sweep.geometry, sweep.model.codes[other], which), rows);
    }
  }
  sync_block();  // each visit sees all of those before it
}

INLINE void gather_token(Sweep& sweep, u64& best, int token) {
  Notes& notes = *sweep.task.notes;
  int here = sweep.model.codes[token];
  ONE_THREAD best = 0;
  for_each_near_code(sweep, token, [&](int code, int rows) { atomic_add<u32>(notes.near[code], rows); });
  for_each_near_code(sweep, token, [&](int code, int) {
    int gain = notes.near[code] - notes.near[here];
    if (gain > 0 && !notes.taken[code]) atomic_max(best, offer(gain, code));
  });
  for_each_near_code(sweep, token, [&](int code, int) { notes.near[code] = 0; });
  ONE_THREAD if (best) {
    notes.taken[here] = false;
    notes.taken[choice_of(best)] = true;
    sweep.model.codes[token] = choice_of(best);
    sweep.count_move();
  }
}

// `best` is in shared memory.
INLINE void gather(Sweep& sweep, u64& best) {
  Notes& notes = *sweep.task.notes;
  PortTables& tables = *sweep.task.tables;
  const Model& model = sweep.model;
  sweep.share_out(0, model.vocabulary, [&](int token) {
    notes.first_holder[model.codes[token]] = token;
    notes.taken[model.codes[token]] = true;
  });
  sweep.for_each_row([&](u32, const Row& row) {
    int predicted = notes.first_holder[sweep.read(row)];
    if (predicted == row.target()) return;
    sweep.count(sweep.pair(predicted, row.target()));
    sweep.count(sweep.pair(row.target(), predicted));
  });
  if (!sweep.goes_on_alone()) return;
  sweep.for_each_token([&](int token) { gather_token(sweep, best, token); });

  auto follow = [&](u16& query) { query = model.codes[notes.first_holder[query]]; };
  FOR_EACH(slot, model.vocabulary * ROOTS) follow(tables.queries[slot >> 4][slot & 15]);
  for (int look = 0; look < tables.looks; ++look) {
    FOR_EACH(slot, LOOK_SLOTS) {
      if (tables.look_keys[look][slot] != NO_LOOK) follow(tables.look_queries[look][slot]);
    }
  }
}
