// The mixture's second stage. Each clue about a token on a row names a bucket, and each bucket has a factor.
// A token's mass is scaled by the product of its factors, and then all are brought back to the whole.
#pragma once
#include "features.cuh"

// Tokens are put in classes in three ways by their neighbours, and then by the parts of the text that have them.
constexpr int GROUPINGS = 4;
constexpr int BY_TOPIC = 3;
constexpr int CLASSES = 64;
constexpr int HABITS = 24;

// There is a clue from each table, and then these.
constexpr int TABLES = 6;
constexpr int TOPIC_CLUE = 6;
constexpr int MARKS_CLUE = 7;
constexpr int HABIT_CLUE = 8;
constexpr int CLUES = 9;
constexpr int CLUE_BUCKETS = 256;
constexpr int TABLE_REACH = 3;     // a table's row is chosen by this many tokens
constexpr int TOPIC_REACH = 2048;  // a document's topic is read from this many
constexpr int FACTOR_BITS = 12;
constexpr int SHARE_BITS = 16;
constexpr int CANDIDATES = 32;

// Marks in `recent`, from HAS_FOLLOWED up.
constexpr u32 IS_IN_DOCUMENT = 2 * HAS_FOLLOWED;
constexpr u32 WAS_SEEN = 4 * HAS_FOLLOWED;  // added for each of the last two contexts that it followed in training
constexpr int SIGHTINGS = 3;

struct Traits {
  u8 classes[GROUPINGS];
  u8 as_context;  // a further class, which only chooses rows
  u8 habit;       // how rare the token is, and how much it comes in bursts
};

struct ClueFactors {
  u16 of[CLUES][CLUE_BUCKETS];  // 2^FACTOR_BITS changes nothing
};

struct Classes {
  const Traits* traits;  // for each token; null if there is no second stage
  const u32* steps;      // by token, table and distance: a table's row is the sum of the steps of the last tokens
  const u8* levels;      // by row and class: how much more often than by chance training had the class there
  const u32* shares;     // for each class by topic, its share of training
  const ClueFactors* factors;
};

// A token that factors are fitted on, with the share of the row's mass that it stands for.
struct Candidate {
  u32 weight;
  u8 buckets[CLUES];
};

// What a row says of each class.
struct Scales {
  u64 sum;              // of the scaled masses
  u32 counts[CLASSES];  // of the classes by topic, in the document
  u32 rows[TABLES];
  u8 levels[TOPIC_CLUE + 1][CLASSES];
  u16 of[SIGHTINGS][GROUPINGS][CLASSES];
};

// The first tables all foretell the first grouping. Each later clue has a grouping of its own.
INLINE int grouping_of(int clue) { return greatest(0, clue - (TOPIC_CLUE - BY_TOPIC)); }

INLINE u32 class_bucket(const Scales& scales, int clue, int number, u32 sightings) {
  return scales.levels[clue][number] * SIGHTINGS + (clue < TABLES ? sightings : 0);
}

// Masses of 2^32 and more are told apart by their binary digits.
INLINE u32 size_of(u64 mass) { return top_bit(mass >> 31 | 1); }
INLINE u32 marks_bucket(u64 mass, u32 recent) { return size_of(mass) * 4 * SIGHTINGS + recent / HAS_FOLLOWED; }
INLINE u32 habit_bucket(u64 mass, const Traits& traits) { return (size_of(mass) >> 1) * HABITS + traits.habit; }

// About 4 log2(x), for x of 4 or more.
INLINE int quarter_digits(u64 x) { return 4 * top_bit(x) + (x >> (top_bit(x) - 2) & 3); }

// Finds each class's levels, and marks the tokens.
INLINE void find_levels(Scales& scales, const Classes& classes, const Reader& reader, const Counts& counts, const Seen& seen) {
  FOR_EACH(number, CLASSES) scales.counts[number] = 0;
  ONE_THREAD scales.sum = 0;
  FOR_EACH(table, TABLES) {
    u32 row = 0;
    for (int back = 0; back < TABLE_REACH; ++back) {
      int token = back < reader.depth ? reader.target[-1 - back] : START_MARKER;
      row += classes.steps[(token * TABLES + table) * TABLE_REACH + back];
    }
    scales.rows[table] = row;
  }
  for (int length = 0; length < least(seen.longest, 2); ++length) {
    const u16* followers = counts.levels[length].followers.tokens + seen.contexts[length].first;
    FOR_EACH(i, seen.contexts[length].followers) atomic_add(reader.recent[followers[i]], WAS_SEEN);
  }
  sync_block();  // the counts are clear, and the rows are found

  int depth = least(reader.depth, TOPIC_REACH);
  FOR_EACH(i, depth) {
    int token = reader.target[-1 - i];
    atomic_add(scales.counts[classes.traits[token].classes[BY_TOPIC]], 1u);
    atomic_or(reader.recent[token], IS_IN_DOCUMENT);
  }
  sync_block();  // the counts and the marks are whole

  FOR_EACH(number, CLASSES) {
    UNROLL
    for (int table = 0; table < TABLES; ++table) scales.levels[table][number] = classes.levels[scales.rows[table] * CLASSES + number];
    u64 found = u64(scales.counts[number] + 2) << SHARE_BITS;
    u64 expected = u64(depth) * classes.shares[number] + (2 << SHARE_BITS);
    scales.levels[TOPIC_CLUE][number] = greatest(0, least(quarter_digits(found) - quarter_digits(expected) + 12, 24));
  }
  sync_block();  // the levels are whole
}

INLINE void scale_masses(u64* masses, int vocabulary, Scales& scales, const Classes& classes, const u32* recent) {
  const ClueFactors& factors = *classes.factors;
  FOR_EACH(number, CLASSES) {
    UNROLL
    for (int sightings = 0; sightings < SIGHTINGS; ++sightings) {
      u32 product = 0;
      UNROLL
      for (int clue = 0; clue <= TOPIC_CLUE; ++clue) {
        u32 factor = factors.of[clue][class_bucket(scales, clue, number, sightings)];
        product = clue && !grouping_of(clue) ? least(product * factor >> FACTOR_BITS, 0xffffu) : factor;
        scales.of[sightings][grouping_of(clue)][number] = product;
      }
    }
  }
  sync_block();  // the classes' scales are whole

  // Each of the six factors is below 2^16, so the scaled masses sum to less than 2^64.
  u64 sum = 0;
  const Traits* traits = classes.traits;
  FOR_EACH(token, vocabulary) {
    u64 mass = masses[token], by_class = 1;
    const auto& of = scales.of[recent[token] / WAS_SEEN];
    UNROLL
    for (int grouping = 0; grouping < GROUPINGS; ++grouping) by_class *= of[grouping][traits[token].classes[grouping]];
    u64 own = u64(factors.of[MARKS_CLUE][marks_bucket(mass, recent[token])]) * factors.of[HABIT_CLUE][habit_bucket(mass, traits[token])];
    sum += masses[token] = mul_high(by_class, own * ((mass >> 17) + 1));
  }
  add_from_all(scales.sum, sum);
  sync_block();  // the sum is whole

  int spare = 63 - top_bit(scales.sum | 1);
  u64 back_to_whole = reciprocal_of((scales.sum << spare >> 32) + 1) << 16;
  FOR_EACH(token, vocabulary) masses[token] = mul_high(masses[token] << spare, back_to_whole);
  sync_block();  // the masses are whole
}

// The row's target, and then rivals at even steps through the masses. One with more than a step is always drawn.
INLINE void draw_candidates(Candidate* candidates, const u64* masses, int vocabulary, const Scales& scales,
                            const Classes& classes, const Reader& reader, u32 position) {
  constexpr u64 STEP = WHOLE_MASS / (CANDIDATES - 1) + 1;
  int target = *reader.target, count = 1;
  u64 passed = mul_high(position * 0x9e3779b97f4a7c15ull, STEP);
  for (int token = 0; token < vocabulary; ++token) {
    u64 mass = masses[token];
    passed += least(mass, STEP);
    bool is_drawn = passed >= STEP;
    if (is_drawn) passed -= STEP;
    if (token != target && !(is_drawn && count < CANDIDATES)) continue;

    Candidate& candidate = candidates[token == target ? 0 : count++];
    const Traits& traits = classes.traits[token];
    u32 recent = reader.recent[token];
    candidate.weight = ((token == target ? mass : greatest(mass, STEP)) >> 24) + 1;
    UNROLL
    for (int clue = 0; clue <= TOPIC_CLUE; ++clue) {
      candidate.buckets[clue] = class_bucket(scales, clue, traits.classes[grouping_of(clue)], recent / WAS_SEEN);
    }
    candidate.buckets[MARKS_CLUE] = marks_bucket(mass, recent);
    candidate.buckets[HABIT_CLUE] = habit_bucket(mass, traits);
  }
}
