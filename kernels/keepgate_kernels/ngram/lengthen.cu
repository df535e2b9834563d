// Gives each row of a cursor its context that is one token longer, and drops the rows for which none is listed.
#include "lists.cuh"
#include "sieve.cuh"

struct LengthenArguments {
  Sieve sieve;
  Text text;
  Lists olders;   // an entry's number is its longer context's
  Cursor cursor;  // its contexts are overwritten
  Cursor longer;
};

INLINE void lengthen_block(const LengthenArguments& arguments, NoShared&, int block, int) {
  const Cursor& cursor = arguments.cursor;
  sift(arguments.sieve, block, [&](u32 row, bool exists, Tally* tallies) {
    u32 context = exists ? cursor.contexts[row] : ABSENT;
    if (exists && !arguments.sieve.is_writing) {
      u32 older = older_token(arguments.text.tokens, cursor.positions[row], cursor.length);
      cursor.contexts[row] = context = older == NO_TOKEN ? ABSENT : find(arguments.olders, context, older);
    }
    u32 place = tallies[0].place(context != ABSENT);
    if (context == ABSENT || !arguments.sieve.is_writing) return;
    arguments.longer.positions[place] = cursor.positions[row];
    arguments.longer.contexts[place] = context;
  });
}

KERNEL(lengthen, LengthenArguments, NoShared)
