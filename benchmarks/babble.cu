// Writes a seeded text of 4,096 token ids that is as hard to count as prose. Tokens follow Zipf's law and
// depend on up to three before them. Documents share stock phrases, and repeat stretches of themselves.
#include "portable.cuh"

constexpr int DOCUMENT = 2500;

struct BabbleArguments {
  u16* tokens;
  u64 seed;
  u32 documents;
};

struct NoShared {};

INLINE u64 scramble(u64 z) {
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ull + 1;
  z = (z ^ z >> 27) * 0x94D049BB133111EBull;
  return z ^ z >> 31;
}

// From 1 to below 2^octaves, with each octave as likely as any other.
INLINE u32 zipf(u64 random, int octaves, int first_octave = 0) {
  int octave = first_octave + ((random >> 48) * (octaves - first_octave) >> 16);
  return 1u << octave | (random & ((1u << octave) - 1));
}

INLINE u16 token_from(u64 key) { return zipf(scramble(key), 12, 1); }

INLINE void write_document(u16* tokens, u64 state) {
  auto draw = [&] { return scramble(state += 0x9E3779B97F4A7C15ull); };
  tokens[0] = 0;
  for (int at = 1; at < DOCUMENT - 1;) {
    u32 kind = draw() & 63;
    if (kind < 1) {
      u64 phrase = scramble(zipf(draw(), 24, 4));
      for (int i = 0; i < 8 + (phrase & 63) && at < DOCUMENT - 1; ++i) tokens[at++] = token_from(phrase + i);
    } else if (kind < 4 && at > 16) {
      int from = 1 + ((draw() >> 48) * (at - 1) >> 16);
      for (int left = 2 + (draw() & 7); left && at < DOCUMENT - 1; --left) tokens[at++] = tokens[from++];
    } else {
      int order = least<int>(at, 1 + (kind & 1) + (kind >> 5));
      u64 context = order;
      for (int i = 1; i <= order; ++i) context = context << 12 | tokens[at - i];
      tokens[at++] = token_from(context << 16 | zipf(draw(), 12 - 3 * order));
    }
  }
  tokens[DOCUMENT - 1] = 1;
}

INLINE void babble_block(const BabbleArguments& arguments, NoShared&, int block, int blocks) {
  for (u64 document = block * THREADS + thread_index(); document < arguments.documents; document += blocks * THREADS) {
    write_document(arguments.tokens + document * DOCUMENT, scramble(scramble(arguments.seed) + document));
  }
}

KERNEL(babble, BabbleArguments, NoShared)
