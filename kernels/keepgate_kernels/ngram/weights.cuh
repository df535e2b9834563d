// The experts' weights on a row. Each feature of the row names a bucket, and each bucket has a factor for
// each expert. An expert's weight is in proportion to the product of its factors.
#pragma once
#include "level.cuh"

constexpr int KNESER_NEY = 0;
constexpr int POINTER = 1;
constexpr int UNIGRAM = 2;
constexpr int BIGRAM = 3;
constexpr int TRIGRAM = 4;
constexpr int TOPIC = 5;
constexpr int EXPERTS = 6;

constexpr int FEATURES = 9;
constexpr int BUCKETS = 128;
constexpr int WEIGHT_BITS = 32;

struct Factors {
  u32 of[FEATURES][BUCKETS][EXPERTS];  // shares of 2^32
};

struct Situation {
  u32 speaking;  // a bit for each expert that has something to say
  u8 buckets[FEATURES];
};

// A row that weights are fitted on.
struct Sample {
  u64 masses[EXPERTS];  // of its target
  Situation situation;
};

// They sum to 2^WEIGHT_BITS. Kneser-Ney alone speaks for every token, so it keeps a share whatever the factors.
INLINE void weigh(u64* weights, const Factors& factors, const Situation& situation) {
  u64 sum = 0;
  UNROLL
  for (int expert = 0; expert < EXPERTS; ++expert) {
    u64 product = 1ull << 60;
    UNROLL
    for (int feature = 0; feature < FEATURES; ++feature) {
      product = mul_high(product, u64(factors.of[feature][situation.buckets[feature]][expert]) << 32);
    }
    weights[expert] = situation.speaking >> expert & 1 ? product : 0;
    sum += weights[expert];
  }
  sum += (sum >> 12) + 1;
  int excess = greatest(0, top_bit(sum) + 2 - WEIGHT_BITS);
  Divisor whole = divisor_of((sum >> excess) + 1);
  weights[KNESER_NEY] = 1ull << WEIGHT_BITS;
  UNROLL
  for (int expert = 1; expert < EXPERTS; ++expert) {
    weights[expert] = whole.divide(weights[expert] >> excess << WEIGHT_BITS);
    weights[KNESER_NEY] -= weights[expert];
  }
}
