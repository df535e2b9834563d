// The expectation step of the fit. For each bucket of one feature, it sums each expert's weight over the
// bucket's rows, and the share of the targets' mass that the expert supplied.
#include "weights.cuh"

constexpr int SHARE_BITS = 16;

struct Shares {
  u64 weighed[BUCKETS][EXPERTS];
  u64 earned[BUCKETS][EXPERTS];
};

struct ExpectArguments {
  const Sample* samples;  // one that has no expert speaking is no row
  const Factors* factors;
  Shares* shares;
  u32 count;
  i32 feature;
};

INLINE void expect_block(const ExpectArguments& arguments, Shares& shares, int block, int blocks) {
  FOR_EACH(bucket, BUCKETS) {
    for (int expert = 0; expert < EXPERTS; ++expert) shares.weighed[bucket][expert] = shares.earned[bucket][expert] = 0;
  }
  sync_block();  // the sums are clear
  FOR_EACH_IN_GRID(row, arguments.count, block, blocks) {
    const Sample& sample = arguments.samples[row];
    if (!sample.situation.speaking) continue;
    u64 weights[EXPERTS], parts[EXPERTS], whole = 1;
    weigh(weights, *arguments.factors, sample.situation);
    UNROLL
    for (int expert = 0; expert < EXPERTS; ++expert) {
      parts[expert] = mass_product(weights[expert] << (MASS_BITS - WEIGHT_BITS), sample.masses[expert]);
      whole += parts[expert];
    }
    u64 reciprocal = reciprocal_of(whole);
    int bucket = sample.situation.buckets[arguments.feature];
    UNROLL
    for (int expert = 0; expert < EXPERTS; ++expert) {
      atomic_add(shares.weighed[bucket][expert], weights[expert] >> (WEIGHT_BITS - SHARE_BITS));
      atomic_add(shares.earned[bucket][expert], parts[expert] * reciprocal >> (64 - SHARE_BITS));
    }
  }
  sync_block();  // the block's sums are whole
  FOR_EACH(bucket, BUCKETS) {
    for (int expert = 0; expert < EXPERTS; ++expert) {
      global_add(reinterpret_cast<i64&>(arguments.shares->weighed[bucket][expert]), shares.weighed[bucket][expert]);
      global_add(reinterpret_cast<i64&>(arguments.shares->earned[bucket][expert]), shares.earned[bucket][expert]);
    }
  }
}

KERNEL(expect, ExpectArguments, Shares)
