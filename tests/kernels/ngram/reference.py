"""Kneser-Ney, the bits of a mass, the pointer and the second stage, written plainly from docs/ngram.md."""

from collections import Counter, defaultdict, namedtuple
from itertools import pairwise
from math import prod

M = 2**48
Traits = namedtuple("Traits", "main coarse as_target topic as_context habit")


def bits(mass):
    e = mass.bit_length() - 1
    x, f = mass << (63 - e), 0
    for _ in range(12):
        y = x * x >> 63
        f, x = (2 * f + 1, y // 2) if y >= 2**64 else (2 * f, y)
    return 4096 * (48 - e) - f


def rows(tokens, is_target):
    """Each target, with all that its document has before it."""
    document = []
    for token, counts in zip(tokens.tolist(), is_target, strict=True):
        if token == 0:
            document = []
        elif counts and document:
            yield tuple(document), token
        document.append(token)


def whole(masses):
    masses = [max(1, mass) for mass in masses]
    masses[masses.index(max(masses))] -= max(0, sum(masses) - M)
    return masses


def discounts(n1, n2, n3, n4):
    n, s = (None, n1, n2, n3, n4), n1 + 2 * n2
    if 0 not in n:
        found = [M * (i * n[i] * s - (i + 1) * n1 * n[i + 1]) // (n[i] * s) for i in (1, 2, 3)]
        if all(0 <= d <= i * M for i, d in enumerate(found, 1)):
            return [0, *found]
    return [0, M // 2, M, 3 * M // 2]


class KneserNey:
    def __init__(self, training_rows, order, vocabulary):
        self.order, self.vocabulary = order, vocabulary
        occurrences, seen_before = Counter(), defaultdict(set)
        for past, target in training_rows:
            longest = (*past, target)[-order:]
            occurrences[longest] += 1
            for cut in range(1, len(longest)):
                seen_before[longest[cut:]].add(longest[cut - 1])
        self.counts = occurrences | Counter({gram: len(before) for gram, before in seen_before.items()})
        self.followers = defaultdict(dict)
        for gram, count in self.counts.items():
            self.followers[gram[:-1]][gram[-1]] = count
        n = Counter((len(gram), count) for gram, count in self.counts.items())
        self.discounts = [discounts(*(n[k + 1, i] for i in (1, 2, 3, 4))) for k in range(order)]

    def masses(self, past):
        p = [M // self.vocabulary] * self.vocabulary
        for length in range(min(self.order - 1, len(past)) + 1):
            if followers := self.followers.get(past[len(past) - length :]):
                d, total = self.discounts[length], sum(followers.values())
                g = sum(d[min(a, 3)] for a in followers.values()) // total
                counts = (followers.get(token, 0) for token in range(self.vocabulary))
                p = [
                    (a * M - d[min(a, 3)]) // total + g * below // M
                    for a, below in zip(counts, p, strict=True)
                ]
        return whole(p)


def place(masses, target):
    """How many tokens rank above the target."""
    return sum(mass > masses[target] for mass in masses) + masses[:target].count(masses[target])


def pointer(past):
    """The token that followed the latest of the longest earlier copies of the ending, or None."""
    letters = "".join(map(chr, past))
    for length in range(min(32, len(past) - 1), 0, -1):
        if (start := letters[:-1].rfind(letters[-length:])) >= 0:
            return past[start + length]
    return None


class Scales:
    """The mixture's second stage. The classes and the factors are given, and the tables are counted here."""

    def __init__(self, training_rows, order, traits, factors):
        self.traits, self.factors = traits, factors
        self.seen, self.counts = set(), [defaultdict(Counter) for _ in range(6)]
        self.uses = [Counter() for _ in range(6)]
        self.topics = Counter(traits[past[-1]].topic for past, _ in training_rows)
        for past, target in training_rows:
            self.seen |= {(*past[-length:], target) for length in range(1, min(order, 3))}
            for table, (context, foretold) in enumerate(self.cells(past, target)):
                self.counts[table][context][foretold] += 1
                self.uses[table][foretold] += 1

    def cells(self, past, token):
        """For each table, the row's context and the token's class."""
        third, second, last = (0, 0, *past)[-3:]
        a, b, own = self.traits[second], self.traits[last], self.traits[token]
        return [
            (last, own.main),
            (second, own.main),
            (third, own.main),
            ((a.main, b.main), own.main),
            ((a.coarse, b.coarse), own.coarse),
            ((a.as_context, b.as_context), own.as_target),
        ]

    def level(self, table, context, foretold):
        counts, uses = self.counts[table][context], self.uses[table]
        chance = counts.total() * (2**24 * uses[foretold] // uses.total()) // 2**16
        ratio = 256 * (256 * counts[foretold] + 128) // (chance + 128)
        return sum(ratio**2 >= 2**step for step in range(9, 29))

    def masses(self, past, mixed):
        def quarters(x):
            return 4 * x.bit_length() + int(bin(x)[3:5], 2)

        lately = past[1:][-2048:]
        topics = Counter(self.traits[token].topic for token in lately)
        followed = {token for before, token in pairwise(past[1:]) if before == past[-1]}
        scaled = []
        for token, mass in enumerate(mixed):
            own = self.traits[token]
            sightings = sum((*past[-n:], token) in self.seen for n in (1, 2)[: len(past)])
            found = 2**16 * (topics[own.topic] + 2)
            expected = len(lately) * (2**16 * self.topics[own.topic] // self.topics.total()) + 2**17
            size = max(0, mass.bit_length() - 32)
            buckets = [
                *(
                    3 * self.level(table, *cell) + sightings
                    for table, cell in enumerate(self.cells(past, token))
                ),
                3 * min(24, max(0, quarters(found) - quarters(expected) + 12)),
                12 * size + 4 * sightings + 2 * (token in lately) + (token in followed),
                24 * (size // 2) + own.habit,
            ]
            product, *others = (self.factors[clue][bucket] for clue, bucket in enumerate(buckets))
            for factor in others[:3]:
                product = min(product * factor // 2**12, 2**16 - 1)
            scaled.append(product * prod(others[3:]) * (mass // 2**17 + 1) // 2**64)
        spare = 2 ** (64 - sum(scaled).bit_length())
        reciprocal = (2**64 - 1) // (sum(scaled) * spare // 2**32 + 1)
        return whole([mass * spare * reciprocal // M for mass in scaled])
