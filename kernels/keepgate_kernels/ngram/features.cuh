// The features of a row that choose the experts' weights. None looks at the target.
#pragma once
#include "document.cuh"
#include "kneser_ney.cuh"

// How many binary digits x has, up to `most`.
INLINE int digits(u64 x, int most) { return x ? least(top_bit(x) + 1, most) : 0; }

// About log2(a / b) + offset, from 0 to `most`.
INLINE int ratio_digits(u64 a, u64 b, int offset, int most) {
  return a && b ? greatest(0, least(top_bit(a) - top_bit(b) + offset, most)) : 0;
}

INLINE Situation situation_of(const Past& past, const Reader& reader, const Cache& cache, const Seen& seen, u32 allowed) {
  int length = past.pointer.length(), last = reader.target[-1];
  // Whether the row before had no pointer, a wrong one or a right one.
  int record = past.last_pointer.length() ? 1 + (reader.target[-1 - past.last_pointer.distance()] == last) : 0;
  u64 in_training = seen.longest ? seen.contexts[seen.longest - 1].total.divisor.value : 0;
  int quarters = 0;
  for (u64 quarter = 1; quarter <= 4; ++quarter) quarters += 4 * past.agreeing >= quarter * past.trigrams;
  u64 burst = u64(reader.recent[last] & ~HAS_FOLLOWED) * cache.rarities[last];

  Situation situation = {1 << KNESER_NEY, {
    u8((length < 4 ? length : digits(length, 6) + 1) * 3 + record),
    u8(seen.longest * 8 + digits(in_training, 7)),
    u8(least(length, 3) * 17 + (length ? digits(past.pointer.distance(), 16) : 0)),
    u8(digits(past.matches, 8) * 9 + digits(past.kinds, 8)),
    u8(digits(past.trigrams, 8) * 5 + quarters),
    u8(digits(past.plausibility, 40)),
    u8(ratio_digits(past.totals[TOPIC], past.totals[UNIGRAM], 12, 31)),
    u8(digits(cache.rarities[last] >> 8, 9) * 10 + ratio_digits(burst, past.totals[UNIGRAM], 1, 9)),
    cache.buckets[last],
  }};
  for (int expert = 1; expert < EXPERTS; ++expert) situation.speaking |= (past.totals[expert] > 0) << expert & allowed;
  return situation;
}
