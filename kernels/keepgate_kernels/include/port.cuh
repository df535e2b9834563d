// The port read. Its tables are too large for shared memory, but a row costs only a few look-ups.
#pragma once
#include "model.cuh"

constexpr int MAX_LOOKS = 3;
constexpr int LOOK_SLOTS = 65536;  // four roots
constexpr int KEY_BITS = 8;        // two roots
constexpr int ADDRESS_ROOTS = 6;
constexpr int NO_LOOK = 0;  // the key of an empty slot, which no row matches
constexpr int MAX_MATCH = 4;

struct PortTables {
  i32 looks;
  u16 queries[MAX_VOCABULARY][ROOTS];
  u16 look_queries[MAX_LOOKS][LOOK_SLOTS];
  u8 look_keys[MAX_LOOKS][LOOK_SLOTS];
  u8 look_frames[MAX_VOCABULARY][ADDRESS_ROOTS];
  u8 copy_gates[MAX_VOCABULARY][MAX_MATCH];
  u8 ports[MAX_VOCABULARY];
};

INLINE int port_of(const PortTables& tables, const Row& row) {
  return row.length > 1 ? tables.ports[row.tokens[row.length - 2]] : 0;
}

// An address is six roots, the first in the lowest nibble: two of key, then four of slot.
INLINE int slot_of(int address) { return address >> KEY_BITS; }
INLINE int key_of(int address) { return address & ((1 << KEY_BITS) - 1); }

// Frames commute up to sign, so the roots also change places: the order of the tokens then counts.
INLINE int turn_address(const Geometry& geometry, const PortTables& tables, int address, int token) {
  int turned = 0;
  UNROLL
  for (int i = 0; i < ADDRESS_ROOTS; ++i) {
    int from = i + 1 == ADDRESS_ROOTS ? 0 : i + 1;
    turned |= geometry.act[tables.look_frames[token][i]][root_at(address, 4 * from)] << 4 * i;
  }
  return turned;
}

// Calls visit(look, address) for each of the first `looks` that the row has a key for. Look 0 is of two tokens.
template <class Visit>
INLINE void for_each_look(const Geometry& geometry, const PortTables& tables, const Row& row, int looks,
                          Visit visit) {
  int address = turn_address(geometry, tables, 0, row.last());
  for (int look = 0; look < least(looks, row.length - 1); ++look) {
    address = turn_address(geometry, tables, address, row.tokens[row.length - 2 - look]);
    if (key_of(address) != NO_LOOK) visit(look, address);
  }
}

// The latest of the longest earlier copies of the row's ending, and the token that followed it.
struct Pointer {
  int match = 0;
  int token = NONE;
};

INLINE Pointer copy_pointer(const Row& row) {
  Pointer pointer;
  int last = row.last();
  for (int end = row.length - 2; end >= 0 && pointer.match < MAX_MATCH; --end) {
    if (row.tokens[end] != last) continue;
    int match = 1;
    int reach = least(MAX_MATCH, end + 1);
    while (match < reach && row.tokens[end - match] == row.tokens[row.length - 1 - match]) ++match;
    if (match > pointer.match) pointer = {match, row.tokens[end + 1]};
  }
  return pointer;
}

INLINE int read_port(const Geometry& geometry, const Model& model, const PortTables& tables, const Row& row) {
  int query = NONE;
  for_each_look(geometry, tables, row, tables.looks, [&](int look, int address) {
    int slot = slot_of(address);
    if (tables.look_keys[look][slot] == key_of(address)) query = tables.look_queries[look][slot];
  });
  if (query != NONE) return query;

  const u8* gates = tables.copy_gates[row.last()];
  if (gates[0] | gates[1] | gates[2] | gates[3]) {
    Pointer pointer = copy_pointer(row);
    if (pointer.match && gates[pointer.match - 1]) return model.codes[pointer.token];
  }
  return tables.queries[row.last()][port_of(tables, row)];
}
