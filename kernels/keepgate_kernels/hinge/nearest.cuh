// The k nearest tokens of each row, with one pass over the table and no stored distances. Tokens are
// dealt into lanes, and lanes into groups. The k nearest tokens lie in the k lanes with the nearest
// tokens, and those in the k best groups; so the pass keeps only each lane's best, and a rough
// distance to its runner-up, which tells the few lanes that must be measured again.
#pragma once
#include "queries.cuh"

constexpr int MAX_RIVALS = 64;
constexpr int LANES = 256;
constexpr int LANE_BITS = 8;
constexpr int RANKERS = 32;  // threads that order a row's shortlist
constexpr int SHORTLIST = 4096;  // keys, shared among a tile's rows; a row needs k for each token of a lane
constexpr u64 NO_TOKEN = ~0ull;
static_assert(SHORTLIST == MAX_TILE_ROWS * LANES && LANES == 1 << LANE_BITS);

// Orders by distance, then token: floats that are not negative order as their bits do. In a lane's key
// the last 16 bits are the runner-up's rough distance.
INLINE u64 key_of(float distance, int token) { return u64(bits_of(distance)) << 32 | u32(token) << 16; }
INLINE int token_in(u64 key) { return u32(key) >> 16; }
INLINE u32 rough_distance(u64 key) { return key >> 48; }
INLINE u32 runner_up(u64 key) { return u16(key); }

// A lane's key, once it has seen two later tokens, at distances given as bits: all ones leaves one out.
INLINE u64 joined(u64 lane, int low, u32 to_low, int high, u32 to_high) {
  u32 held = lane >> 32;
  u32 nearer = least(to_low, to_high);
  u32 newcomer = to_high < to_low ? high : low;
  u32 token = nearer < held ? newcomer : token_in(lane);
  u32 beaten = least(greatest(to_low, to_high), greatest(held, nearer));
  return u64(least(held, nearer)) << 32 | token << 16 | least(runner_up(lane), beaten >> 16);
}

// Rows are the fast index wherever a phase is spread by for_rows, and lanes are padded, so that a warp
// meets no bank conflicts.
struct Search {
  u64 lanes[MAX_TILE_ROWS][LANES + 1];
  u64 shortlist[SHORTLIST];
  u64 best[MAX_RIVALS][MAX_TILE_ROWS];  // in order; NO_TOKEN where there are too few
  u32 listed[3][MAX_TILE_ROWS];         // by sifting
};

// A thread takes two tokens at a time, so that each read of a query serves two distances.
WIDE void scan_lanes(Search& search, const Tile& tile, bool with_target) {
  for (int first = 0; first < tile.vocabulary; first += 2 * LANES) {
    FOR_EACH(lane, least(LANES, tile.vocabulary - first)) {
      int low = first + lane;
      int high = low + LANES < tile.vocabulary ? low + LANES : low;
      Point low_point = tile.point(low);
      Point high_point = tile.point(high);
      for (int r = 0; r < tile.rows; ++r) {
        const Point& query = tile.queries.points[r];
        int skipped = with_target ? NONE : tile.queries.targets[r];
        u32 to_low = bits_of(distance(query, low_point)) | -u32(low == skipped);
        u32 to_high = bits_of(distance(query, high_point)) | -u32(high == skipped || high == low);
        search.lanes[r][lane] = joined(search.lanes[r][lane], low, to_low, high, to_high);
      }
    }
  }
}

// Makes `best` the k least of the keys offer(row, i), which must include those that it has.
template <class Offer>
INLINE void sift(Search& search, const Tile& tile, int k, u32* listed, int count, Offer offer) {
  auto entry = [&](int r, int i) -> u64& { return search.shortlist[i << tile.row_bits | r]; };
  tile.for_rows(count, [&](int r, int i) {
    u64 key = offer(r, i);
    if (key != NO_TOKEN && key <= search.best[k - 1][r]) entry(r, atomic_add(listed[r], 1u)) = key;
  });
  sync_block();  // the shortlist is whole
  tile.for_rows(RANKERS, [&](int r, int first) {
    int length = listed[r];
    for (int i = first; i < length; i += RANKERS) {
      u64 key = entry(r, i);
      int place = 0;
      for (int other = 0; other < length; ++other) place += entry(r, other) < key;
      if (place < k) search.best[place][r] = key;
    }
  });
  sync_block();  // `best` is whole
}

// Fills `search.best` down to place k. It waits for the block after.
INLINE void find_nearest(Search& search, const Tile& tile, int k, bool with_target) {
  FOR_EACH(lane, LANES) {
    for (int r = 0; r < tile.rows; ++r) search.lanes[r][lane] = NO_TOKEN;
  }
  tile.for_rows(k, [&](int r, int place) { search.best[place][r] = NO_TOKEN; });
  tile.for_rows(3, [&](int r, int sifting) { search.listed[sifting][r] = 0; });
  scan_lanes(search, tile, with_target);
  sync_block();  // every lane has its nearest, and the lists are clear

  // With twice as many groups as rivals, few keys but the wanted ones pass the next sifting's bound.
  int group_bits = 4;
  while (1 << group_bits < 2 * k) ++group_bits;
  int groups = 1 << group_bits;
  sift(search, tile, k, search.listed[0], groups, [&](int r, int group) {
    u64 key = NO_TOKEN;
    for (int lane = group; lane < LANES; lane += groups) key = least(key, search.lanes[r][lane]);
    return key;
  });
  if (k == 1) return;

  int width_bits = LANE_BITS - group_bits;
  sift(search, tile, k, search.listed[1], k << width_bits, [&](int r, int i) {
    u64 found = search.best[i >> width_bits][r];
    int lane = (i & ((1 << width_bits) - 1)) * groups + (token_in(found) & (groups - 1));
    return found == NO_TOKEN ? found : search.lanes[r][lane];
  });

  int depth_bits = 0;
  while (LANES << depth_bits < tile.vocabulary) ++depth_bits;
  sift(search, tile, k, search.listed[2], k << depth_bits, [&](int r, int i) {
    u64 found = search.best[i >> depth_bits][r];
    int token = (i & ((1 << depth_bits) - 1)) * LANES + (token_in(found) & (LANES - 1));
    bool skipped = !with_target && token == tile.queries.targets[r];
    if (found == NO_TOKEN || token == token_in(found)) return found;
    if (token >= tile.vocabulary || skipped) return NO_TOKEN;
    if (runner_up(found) > rough_distance(search.best[k - 1][r])) return NO_TOKEN;
    return key_of(distance(tile.queries.points[r], tile.point(token)), token);
  });
}
