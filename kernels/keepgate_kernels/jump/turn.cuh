// The one-table step. Under the turn read a prediction depends on the last token alone, so the training rows
// fold into counts of (last token, target), and a move is judged on V predictions instead of on every row.
#pragma once
#include "sweep.cuh"

constexpr int FORWARD = 1;  // columns of Geometry::branch
constexpr int BACKWARD = 2;
constexpr int CANDIDATES = 2 + NEIGHBOURS;  // stay, the jump, and the codes next to the jump

struct Turning {
  int first[MAX_VOCABULARY];    // by last token: the ranking key of the prediction
  u16 orphans[MAX_VOCABULARY];  // the last tokens that predicted the token being moved
  int orphan_count;
  u64 successor;
  int own_first[CANDIDATES];  // the ranking key of what the moved token would itself predict
  int captured[CANDIDATES];   // hits won, less hits lost, where it would be predicted
};

INLINE int turned(const Geometry& geometry, int code, int direction) {
  int result = 0;
  UNROLL
  for (int shift = 0; shift < 16; shift += 4) result |= geometry.branch[root_at(code, shift)][direction] << shift;
  return result;
}

INLINE int ranking_key(const Geometry& geometry, int query, int code, int token) {
  return code_steps(geometry, query, code) << TOKEN_BITS | token;
}

// Lowers `first` to the key of the prediction after a token with this code, among all tokens but one.
INLINE void predict_after(const Sweep& sweep, int code, int absent, int& first) {
  int query = turned(sweep.geometry, code, FORWARD);
  int key = NO_KEY;
  FOR_EACH(token, sweep.model.vocabulary) {
    if (token != absent) key = least(key, ranking_key(sweep.geometry, query, sweep.model.codes[token], token));
  }
  atomic_min(first, key);
}

// Calls visit(last, key) for each other token after which `token` would be predicted if it had this code.
template <class Visit>
INLINE void for_each_capture(const Sweep& sweep, const Turning& turning, int token, int code, Visit visit) {
  // A turn keeps distances, so one code is turned back in place of every query being turned.
  int behind = turned(sweep.geometry, code, BACKWARD);
  FOR_EACH(last, sweep.model.vocabulary) {
    int key = ranking_key(sweep.geometry, behind, sweep.model.codes[last], token);
    if (last != token && key < turning.first[last]) visit(last, key);
  }
}

// Leaves the predictions as they would be without this token, and finds its likeliest successor.
INLINE void lift_token(Sweep& sweep, Turning& turning, int token) {
  FOR_EACH(other, sweep.model.vocabulary) {
    if (int rows = sweep.pair_tally(token, other)) atomic_max(turning.successor, offer(rows, other));
    if (other == token || token_of(turning.first[other]) != token) continue;
    turning.orphans[atomic_add(turning.orphan_count, 1)] = other;
    turning.first[other] = NO_KEY;
  }
  sync_block();  // the orphans are listed
  for (int i = 0; i < turning.orphan_count; ++i) {
    int last = turning.orphans[i];
    predict_after(sweep, sweep.model.codes[last], token, turning.first[last]);
  }
  sync_block();  // each orphan has a new prediction
}

INLINE void move_token(Sweep& sweep, Turning& turning, int token) {
  const Geometry& geometry = sweep.geometry;
  ONE_THREAD {
    turning.orphan_count = 0;
    turning.successor = offer(0, 0);
  }
  sync_block();  // the list is empty, and the successor is clear
  lift_token(sweep, turning, token);

  int here = sweep.model.codes[token];
  int jump = turned(geometry, sweep.model.codes[choice_of(turning.successor)], BACKWARD);
  auto candidate = [&](int c) { return c == 0 ? here : c == 1 ? jump : neighbour(geometry, jump, c - 2); };
  FOR_EACH(c, CANDIDATES) {
    turning.own_first[c] = ranking_key(geometry, turned(geometry, candidate(c), FORWARD), candidate(c), token);
    turning.captured[c] = 0;
  }
  sync_block();  // the candidates' sums are ready to add to
  for (int c = 0; c < CANDIDATES; ++c) {
    predict_after(sweep, candidate(c), token, turning.own_first[c]);
    for_each_capture(sweep, turning, token, candidate(c), [&](int last, int) {
      int lost = sweep.pair_tally(last, token_of(turning.first[last]));
      atomic_add(turning.captured[c], sweep.pair_tally(last, token) - lost);
    });
  }
  sync_block();  // every candidate is scored

  auto hits = [&](int c) { return turning.captured[c] + sweep.pair_tally(token, token_of(turning.own_first[c])); };
  int best = 0;
  for (int c = 1; c < CANDIDATES; ++c) {
    bool is_tie = best != 0 && hits(c) == hits(best);
    if (hits(c) > hits(best) || (is_tie && candidate(c) < candidate(best))) best = c;
  }
  for_each_capture(sweep, turning, token, candidate(best), [&](int last, int key) { turning.first[last] = key; });
  sync_block();  // every thread has chosen, before the model changes
  ONE_THREAD {
    turning.first[token] = turning.own_first[best];
    sweep.model.codes[token] = candidate(best);
    if (best != 0) sweep.count_move();
  }
}

INLINE void learn_turn(Sweep& sweep, Turning& turning) {
  FOR_EACH(token, sweep.model.vocabulary) turning.first[token] = NO_KEY;
  sweep.for_each_row([&](u32, const Row& row) { sweep.count(sweep.pair(row.last(), row.target())); });
  if (!sweep.goes_on_alone()) return;
  sweep.for_each_token([&](int last) { predict_after(sweep, sweep.model.codes[last], NONE, turning.first[last]); });
  sweep.for_each_token([&](int token) { move_token(sweep, turning, token); });
}
