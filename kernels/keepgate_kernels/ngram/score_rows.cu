// Gives every token its mass for each row of a cursor, and scores the row's target. A block takes one row
// at a time, with the vocabulary spread over its threads, so that ranks and sums are exact.
#include "scales.cuh"

constexpr int TILE_ROWS = 16;
constexpr int SHARED_VOCABULARY = 4096;  // a larger one is worked on in global memory
constexpr int FRACTION_BITS = 12;
constexpr int WORST_PLACE = 255;

struct Outcome {
  u32 bits;  // in 4096ths
  u16 best;  // the token with most mass
  u8 place;  // how many tokens rank above the target
};

struct ScoreArguments {
  Counts counts;
  Cache cache;
  const Factors* factors;
  Classes classes;
  u32 experts;  // a bit for each one that is mixed with Kneser-Ney
  const u16* tokens;
  const u32* starts;  // of the documents
  u32 documents;
  Cursor cursor;
  // Scratch, for each block.
  u64* masses;
  u32* recent;
  Match* matches;
  // Results, by the target's position. With `samples` or `candidates`, nothing else is worked out.
  Sample* samples;
  Candidate* candidates;
  Outcome* outcomes;
  u64* all_masses;  // may be null
};

struct Ranking {
  u64 sum;
  u64 best;  // a key
  u64 above;
};

struct Predicting {
  u64 masses[SHARED_VOCABULARY];
  u32 recent[SHARED_VOCABULARY];
  Seen seen[TILE_ROWS];
  i32 depths[TILE_ROWS];
  Past past;
  u64 weights[EXPERTS];
  u64 units[EXPERTS];
  Scales scales;
  Ranking ranking;
};

// -log2(mass / WHOLE_MASS). Squaring a number doubles its logarithm, which moves one more digit into view.
INLINE u32 bits_of(u64 mass) {
  int top = top_bit(mass);
  u64 x = mass << (63 - top);
  u32 fraction = 0;
  for (int digit = 0; digit < FRACTION_BITS; ++digit) {
    u64 high = mul_high(x, x);
    bool carries = high >> 63;
    fraction = 2 * fraction + carries;
    x = carries ? high : high << 1 | x * x >> 63;
  }
  return ((MASS_BITS - top) << FRACTION_BITS) - fraction;
}

// Greater for more mass, and then for the lower id.
INLINE u64 rank_key(u64 mass, int token) { return (mass - 1) << 16 | (0xffff - token); }
INLINE int ranked_token(u64 key) { return 0xffff - (key & 0xffff); }
INLINE u64 at_least_one(u64 mass) { return mass + !mass; }

INLINE int depth_of(const ScoreArguments& arguments, u32 position) {
  u32 low = 0;
  for (u32 count = arguments.documents; count > 1; count -= count >> 1) {
    low += arguments.starts[low + (count >> 1)] <= position ? count >> 1 : 0;
  }
  return least<u32>(position - arguments.starts[low] - 1, REACH);
}

// Adds to `ranking`, which must be zero.
INLINE void rank(Ranking& ranking, const u64* masses, int vocabulary, int target) {
  u64 targets_key = rank_key(at_least_one(masses[target]), target), sum = 0, best = 0, above = 0;
  FOR_EACH(token, vocabulary) {
    u64 mass = at_least_one(masses[token]), key = rank_key(mass, token);
    sum += mass;
    best = greatest(best, key);
    above += key > targets_key;
  }
  add_from_all(ranking.sum, sum);
  add_from_all(ranking.above, above);
  max_from_all(ranking.best, best);
  sync_block();  // the ranking is whole
}

INLINE void score(const ScoreArguments& arguments, Ranking& ranking, u64* masses, u32 position) {
  int vocabulary = arguments.counts.vocabulary, target = arguments.tokens[position];
  rank(ranking, masses, vocabulary, target);
  // A mass that rounded to 0 counts as 1. If that takes the sum past the whole, the greatest mass pays.
  if (ranking.sum > WHOLE_MASS) {
    sync_block();  // every thread has read the sum
    ONE_THREAD {
      masses[ranked_token(ranking.best)] -= ranking.sum - WHOLE_MASS;
      ranking = {};
    }
    sync_block();  // and sees the new mass
    rank(ranking, masses, vocabulary, target);
  }
  ONE_THREAD {
    arguments.outcomes[position] = {bits_of(at_least_one(masses[target])), u16(ranked_token(ranking.best)),
                                    u8(least<u64>(ranking.above, WORST_PLACE))};
  }
  if (!arguments.all_masses) return;
  FOR_EACH(token, vocabulary) arguments.all_masses[u64(position) * vocabulary + token] = at_least_one(masses[token]);
}

INLINE void record_sample(Sample& sample, const Situation& situation, const Past& past, u64 kneser_ney) {
  sample.situation = situation;
  sample.masses[KNESER_NEY] = at_least_one(kneser_ney);
  for (int expert = 1; expert < EXPERTS; ++expert) {
    u64 amount = past.of_target[expert];
    sample.masses[expert] = amount ? amount * divisor_of(past.totals[expert]).divide(WHOLE_MASS) : 0;
  }
}

INLINE void predict_row(const ScoreArguments& arguments, Predicting& shared, u64* masses, const Reader& reader,
                        const Seen& seen, u32 position) {
  const Counts& counts = arguments.counts;
  const Cache& cache = arguments.cache;
  Past& past = shared.past;
  int vocabulary = counts.vocabulary;
  ONE_THREAD past = {}, shared.ranking = {};
  if (arguments.experts) FOR_EACH(token, vocabulary) reader.recent[token] = 0;
  fill_masses(masses, counts, seen);

  if (arguments.experts) {
    find_matches(past, reader, cache);
    sync_block();  // `recent`, the matches and the pointers are whole
    sum_amounts(past, reader, cache, masses, vocabulary);
    ONE_THREAD {
      Situation situation = situation_of(past, reader, cache, seen, arguments.experts);
      if (arguments.samples) record_sample(arguments.samples[position], situation, past, masses[*reader.target]);
      else weigh(shared.weights, *arguments.factors, situation);
    }
    if (arguments.samples) return;
    sync_block();  // the weights are written
    FOR_EACH(expert, EXPERTS) {
      u64 share = shared.weights[expert] << (MASS_BITS - WEIGHT_BITS);
      shared.units[expert] = past.totals[expert] ? divisor_of(past.totals[expert]).divide(share) : share;
    }
    sync_block();  // and the units
    mix(masses, vocabulary, shared.units, past, reader, cache);
  }
  if (arguments.classes.traits) {
    find_levels(shared.scales, arguments.classes, reader, counts, seen);
    if (arguments.candidates) {
      Candidate* candidates = arguments.candidates + u64(position) * CANDIDATES;
      ONE_THREAD draw_candidates(candidates, masses, vocabulary, shared.scales, arguments.classes, reader, position);
      return;
    }
    scale_masses(masses, vocabulary, shared.scales, arguments.classes, reader.recent);
  }
  score(arguments, shared.ranking, masses, position);
}

INLINE void score_rows_block(const ScoreArguments& arguments, Predicting& shared, int block, int blocks) {
  const Cursor& cursor = arguments.cursor;
  u64 vocabulary = arguments.counts.vocabulary;
  bool fits = vocabulary <= SHARED_VOCABULARY;
  u64* masses = fits ? shared.masses : arguments.masses + block * vocabulary;
  u32* recent = fits ? shared.recent : arguments.recent + block * vocabulary;
  for (u32 first = block * TILE_ROWS; first < cursor.count; first += blocks * TILE_ROWS) {
    int count = least<u32>(TILE_ROWS, cursor.count - first);
    FOR_EACH(r, count) {
      look_up(shared.seen[r], arguments.counts, arguments.tokens, cursor.positions[first + r]);
      shared.depths[r] = depth_of(arguments, cursor.positions[first + r]);
    }
    sync_block();  // the tile's contexts are found
    for (int r = 0; r < count; ++r) {
      u32 position = cursor.positions[first + r];
      Reader reader = {arguments.tokens + position, shared.depths[r], recent, arguments.matches + u64(block) * REACH};
      predict_row(arguments, shared, masses, reader, shared.seen[r], position);
      sync_block();  // the row is done with shared memory
    }
  }
}

KERNEL(score_rows, ScoreArguments, Predicting)
