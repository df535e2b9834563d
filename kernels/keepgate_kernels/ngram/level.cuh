// The contexts of one length, and Kneser-Ney's arithmetic on them. A mass is a share of 2^MASS_BITS.
#pragma once
#include "lists.cuh"

constexpr int MASS_BITS = 48;
constexpr u64 WHOLE_MASS = 1ull << MASS_BITS;
constexpr int DISCOUNTS = 3;

struct Level {
  Lists olders;  // for each context that is one token shorter, the tokens that make it one of these
  Lists followers;
  const u32* pruned;  // for each context, the counts of the followers that were left out; or null
  u64* backoffs;      // for each context, the mass that it leaves to the shorter one
  u64 discounts[DISCOUNTS];
};

INLINE u32 total_of(const Level& level, u32 context) {
  const Lists& lists = level.followers;
  return lists.before[lists.firsts[context + 1]] - lists.before[lists.firsts[context]] + (level.pruned ? level.pruned[context] : 0);
}

// floor(a b / 2^MASS_BITS), for two masses.
INLINE u64 mass_product(u64 a, u64 b) { return mul_high(a << 8, b << 8); }

// A context's total, ready to divide a count's mass, which has more than 64 bits.
struct Total {
  Divisor divisor;
  u64 quotient;  // of WHOLE_MASS
  u64 remainder;

  // floor((count WHOLE_MASS - discount) / total). Three whole masses are lent, so that nothing is negative.
  INLINE u64 discounted(u32 count, u64 discount) const {
    u64 loan = DISCOUNTS * (quotient + 1);
    return count * quotient + divisor.divide(count * remainder + loan * divisor.value - discount) - loan;
  }
};

INLINE Total total_from(u32 total) {
  Divisor divisor = divisor_of(total);
  u64 quotient = divisor.divide(WHOLE_MASS);
  return {divisor, quotient, WHOLE_MASS - quotient * total};
}

INLINE u64 own_mass(const Level& level, const Total& total, u32 entry) {
  u32 count = level.followers.before[entry + 1] - level.followers.before[entry];
  return total.discounted(count, level.discounts[least<u32>(count, DISCOUNTS) - 1]);
}
