// The writer's ranking. Unlike the loss it needs token ids, so the tokens are listed by cell.
#pragma once
#include "best.cuh"
#include "cells.cuh"

constexpr int TOKEN_BITS = 13;
static_assert(MAX_VOCABULARY == 1 << TOKEN_BITS);

struct Roster {
  u32 end[CELLS];  // of each cell's stretch of `tokens`
  u16 tokens[MAX_VOCABULARY];
};

// The order within a cell is left to chance: a ranking key holds the token id, so it cannot matter.
INLINE void build_roster(Roster& roster, const Resident& resident) {
  FOR_EACH(cell, CELLS) {
    u32 start = 0;
    for (int earlier = 0; earlier < cell; ++earlier) start += resident.index.tokens_in[earlier];
    roster.end[cell] = start;
  }
  sync_block();  // each cell knows where its tokens begin
  FOR_EACH(token, resident.model.vocabulary) {
    roster.tokens[atomic_add(roster.end[cell_of(resident.model.codes[token])], 1u)] = token;
  }
  sync_block();  // the roster is whole
}

INLINE int token_of(int key) { return key & (MAX_VOCABULARY - 1); }

// Calls offer(key) for each token of a cell that is `steps` from the query's. Keys order as (d, token id).
template <class Offer>
INLINE void offer_tokens(const Resident& resident, const Roster& roster, int query, int cell, int steps,
                         Offer offer) {
  int end = roster.end[cell];
  for (int i = end - resident.index.tokens_in[cell]; i < end; ++i) {
    int token = roster.tokens[i];
    int distance = steps + pair_steps(resident.geometry, query, resident.model.codes[token]);
    offer(distance << TOKEN_BITS | token);
  }
}
