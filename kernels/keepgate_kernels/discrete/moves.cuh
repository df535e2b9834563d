// Coordinates, their moves, and the choice among them. Vectors are numbered first, then the read's
// frames or gates.
#pragma once
#include "cells.cuh"
#include "warp.cuh"

constexpr int MAX_COORDINATES = 64;  // of a batch
constexpr int MOVE_BITS = 4;
static_assert(1 << MOVE_BITS == MOVES);
constexpr int GATE_MOVES = 3;
constexpr int VOID_BIT = 40;
constexpr i64 VOID_LOSS = 1ll << VOID_BIT;  // added for a void move: more than any batch can lose

struct Coordinate {
  int token;  // NONE for a frame or gate
  int block;
  int slot;  // NONE for a vector
  int value;
  bool is_gate;

  INLINE int moves() const { return is_gate ? GATE_MOVES : MOVES; }
};

INLINE int token_at(const Model& model, int number) {
  return model.blocks == 3 ? third(number) : number >> (model.blocks >> 1);
}

INLINE Coordinate coordinate_at(const Model& model, int number) {
  int slot = number - model.vocabulary * model.blocks;
  if (slot >= 0) return {NONE, NONE, slot, model.read_values[slot], model.read != READ_ROUTE};
  int token = token_at(model, number);
  int block = number - token * model.blocks;
  return {token, block, NONE, root_at(model.codes[token], block_shift(model, block)), false};
}

INLINE int moved_value(const Geometry& geometry, const Coordinate& coordinate, int move) {
  if (coordinate.token != NONE) return geometry.act[move][coordinate.value];
  if (!coordinate.is_gate) return geometry.compose[move][coordinate.value];
  if (move == 0) return coordinate.value;
  if (move == 1) return coordinate.value == 0 ? -1 : 0;
  return coordinate.value == 1 ? -1 : 1;
}

// Several moves can turn a root the same way. Only the first of them is scored.
INLINE int scored_as(const Geometry& geometry, const Coordinate& coordinate, int move) {
  return coordinate.token == NONE ? move : geometry.first_move[coordinate.value][move];
}

INLINE bool needs_scoring(const Geometry& geometry, const Coordinate& coordinate, int move) {
  return (move != 0) & (move < coordinate.moves()) & (scored_as(geometry, coordinate, move) == move);
}

INLINE Edit edit_for(const Geometry& geometry, const Model& model, const Coordinate& coordinate, int move) {
  int value = moved_value(geometry, coordinate, move);
  if (coordinate.token == NONE) return {NONE, NONE, NONE, coordinate.slot, value};
  int from = model.codes[coordinate.token];
  return {coordinate.token, from, from ^ (coordinate.value ^ value) << block_shift(model, coordinate.block)};
}

// One coordinate on one batch, summed by the blocks that share its rows.
struct Tally {
  i64 losses[MOVES];
  i64 eligible;
  i64 parts;  // the blocks that have added their rows
};

struct alignas(16) Choice {
  i64 loss;
  u8 move;
  i8 from;
  i8 to;
  bool refused;
};

// The least loss wins; then staying, the least resulting root or frame, and the first move. A whole warp calls this.
template <class LossOf>
INLINE Choice choose(const Geometry& geometry, const Coordinate& coordinate, LossOf loss_of, bool refused) {
  constexpr int TIE_BITS = 7;
  u64 best = ~0ull;
  for (int move = lane_index(); move < coordinate.moves(); move += WARP) {
    int tie = move == 0 || coordinate.is_gate ? 0 : 1 + moved_value(geometry, coordinate, move);
    best = least(best, (u64(loss_of(move)) << TIE_BITS | tie) << MOVE_BITS | move);
  }
  best = warp_least(best);
  int move = best & (MOVES - 1);
  i64 loss = best >> (TIE_BITS + MOVE_BITS);
  return {loss, u8(move), i8(coordinate.value), i8(moved_value(geometry, coordinate, move)), refused};
}

// Makes a choice, or unmakes it. Threads may do so at once for different coordinates.
INLINE void toggle(Resident& resident, int number, const Choice& choice) {
  Model& model = resident.model;
  int slot = number - model.vocabulary * model.blocks;
  u32 flip = u8(choice.from ^ choice.to);
  if (slot >= 0) {
    model.read_values[slot] ^= flip;
    return;
  }
  int token = token_at(model, number);
  int half = 16 * (token & 1);
  flip <<= block_shift(model, number - token * model.blocks);
  u16 code = atomic_xor(reinterpret_cast<u32*>(model.codes)[token >> 1], flip << half) >> half;
  atomic_or(resident.index.stale[cell_of(code)], 1u);
  atomic_or(resident.index.stale[cell_of(code ^ flip)], 1u);
}

INLINE bool holds_legally(const Coordinate& coordinate, int value) {
  int limit = coordinate.token != NONE ? ROOTS : coordinate.is_gate ? 2 : FRAMES;
  return coordinate.value == value && value < limit && value >= (coordinate.is_gate ? -1 : 0);
}
