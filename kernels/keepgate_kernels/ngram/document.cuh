// The experts that read a row's own document. Each gives tokens whole amounts, and shares its mass in
// proportion to them. Rows are taken out of order, so a block reads each row's document afresh.
#pragma once
#include "weights.cuh"

constexpr int REACH = 32768;  // how far back a document is read
constexpr int LONGEST_MATCH = 32;
constexpr int LONGEST_FAVOURED = 16;  // the bigram favours a longer match up to this length
constexpr u32 STEADY_AMOUNT = 1024;   // the trigram gives this for a match however old
constexpr u32 HAS_FOLLOWED = 1u << 28;  // above any sum of recencies

struct Cache {
  const u32* recency;   // the amount for each distance
  const u32* rarities;  // for each token, the training rows for each one of it
  const u8* buckets;    // for each token, its bucket as a row's last
};

// An earlier copy of the row's ending, `distance` tokens back. The greatest is the latest of the longest.
struct Match {
  u32 key;

  INLINE int length() const { return key >> 16; }
  INLINE int distance() const { return REACH - (key & 0xffff); }
};

INLINE Match match_of(int length, int distance) { return {u32(length << 16 | (REACH - distance))}; }

// What a row's document has said. It is zero before the row is read.
struct Past {
  u64 totals[EXPERTS];     // of each expert's amounts
  u64 of_target[EXPERTS];  // the target's amounts
  u64 trigrams;            // matches of two tokens or more
  u64 agreeing;            // those of them that were followed by the pointer's token
  u64 kinds;               // different tokens that followed a match
  u64 plausibility;        // how much likelier than usual Kneser-Ney finds those tokens here
  u32 matches;
  Match pointer;
  Match last_pointer;  // the row before's
};

struct Reader {
  const u16* target;  // the row's tokens lie before it
  int depth;          // how many of them are read, the start marker aside
  u32* recent;        // for each token, its unigram amount, and HAS_FOLLOWED if it followed a match
  Match* matches;

  INLINE int follower(Match match) const { return target[-match.distance()]; }
};

// Within an eighth of the square root.
INLINE u64 rough_root(u64 x) {
  int half = (top_bit(x | 1) + 1) >> 1;
  return ((1ull << half) + (x >> half)) >> 1;
}

INLINE u64 bigram_amount(const Cache& cache, Match match) {
  u64 length = least(match.length(), LONGEST_FAVOURED);
  return cache.recency[match.distance()] * length * length * length;
}

INLINE u64 trigram_amount(const Cache& cache, Match match) {
  return match.length() > 1 ? cache.recency[match.distance()] + STEADY_AMOUNT : 0;
}

// Kneser-Ney's mass, scaled by how much more often the document has had the token than training did.
INLINE u64 topic_amount(const Cache& cache, u64 mass, u32 recent, int token) {
  return mass_product(mass, u64(recent) * cache.rarities[token]);
}

// Fills `recent`, which must be zero, lists the matches, and finds this row's pointer and the last row's.
INLINE void find_matches(Past& past, const Reader& reader, const Cache& cache) {
  const u16* target = reader.target;
  int last = target[-1], second_last = reader.depth ? target[-2] : START_MARKER;
  u64 unigrams = 0, pointer = 0, last_pointer = 0;
  FOR_EACH(i, reader.depth) {
    int distance = i + 1;
    const u16* earlier = target - distance;
    unigrams += cache.recency[distance];
    atomic_add(reader.recent[*earlier], cache.recency[distance]);
    if (distance < reader.depth && earlier[-1] != last && earlier[-2] != second_last) continue;  // as most places do

    // The row before matched this much at the same distance. Nothing matches the start marker.
    int before = 0, room = least(reader.depth - distance, LONGEST_MATCH);
    while (before < room && earlier[-2 - before] == target[-2 - before]) ++before;
    if (before) last_pointer = greatest<u64>(last_pointer, match_of(before, distance).key);
    if (earlier[-1] != last) continue;
    Match match = match_of(least(before + 1, LONGEST_MATCH), distance);
    pointer = greatest<u64>(pointer, match.key);
    reader.matches[atomic_add(past.matches, 1u)] = match;
  }
  add_from_all(past.totals[UNIGRAM], unigrams);
  max_from_all(past.pointer.key, u32(pointer));
  max_from_all(past.last_pointer.key, u32(last_pointer));
}

// Sums the amounts that need the matches, or Kneser-Ney's masses.
INLINE void sum_amounts(Past& past, const Reader& reader, const Cache& cache, const u64* masses, int vocabulary) {
  u64 topic = 0;
  FOR_EACH(token, vocabulary) topic += topic_amount(cache, masses[token], reader.recent[token], token);
  add_from_all(past.totals[TOPIC], topic);
  ONE_THREAD {
    int target = *reader.target;
    past.totals[POINTER] = past.matches > 0;
    past.of_target[POINTER] = past.matches && reader.follower(past.pointer) == target;
    past.of_target[UNIGRAM] = reader.recent[target];
    past.of_target[TOPIC] = topic_amount(cache, masses[target], reader.recent[target], target);
  }
  sync_block();  // `recent` has been read, and may be marked

  FOR_EACH(i, past.matches) {
    Match match = reader.matches[i];
    int token = reader.follower(match);
    u64 amounts[] = {bigram_amount(cache, match), trigram_amount(cache, match)};
    UNROLL
    for (int order = 0; order < 2; ++order) {
      if (amounts[order]) atomic_add(past.totals[BIGRAM + order], amounts[order]);
      if (token == *reader.target) atomic_add(past.of_target[BIGRAM + order], amounts[order]);
    }
    if (match.length() > 1) atomic_add(past.trigrams, 1ull);
    if (match.length() > 1 && token == reader.follower(past.pointer)) atomic_add(past.agreeing, 1ull);
    if (!(atomic_or(reader.recent[token], HAS_FOLLOWED) & HAS_FOLLOWED)) atomic_add(past.kinds, 1ull);
    u64 lift = (masses[token] >> 32) * cache.rarities[token];
    atomic_add(past.plausibility, rough_root(lift * cache.recency[match.distance()]));
  }
  sync_block();  // the sums are whole
}

// Replaces Kneser-Ney's masses with the mixture's. A unit is an expert's mass for each of its amounts;
// Kneser-Ney's is its weight, as a mass.
INLINE void mix(u64* masses, int vocabulary, const u64* units, const Past& past, const Reader& reader, const Cache& cache) {
  u64 kept = units[KNESER_NEY], unigram = units[UNIGRAM], topic = units[TOPIC];
  FOR_EACH(token, vocabulary) {
    u64 mass = masses[token];
    u32 recent = reader.recent[token] & ~HAS_FOLLOWED;
    masses[token] = mass_product(kept, mass) + unigram * recent + topic * topic_amount(cache, mass, recent, token);
  }
  sync_block();  // a follower's mass has been scaled before another thread adds to it
  FOR_EACH(i, past.matches) {
    Match match = reader.matches[i];
    u64 added = units[BIGRAM] * bigram_amount(cache, match) + units[TRIGRAM] * trigram_amount(cache, match);
    atomic_add(masses[reader.follower(match)], added + (match.key == past.pointer.key ? units[POINTER] : 0));
  }
  sync_block();  // the masses are whole
}
