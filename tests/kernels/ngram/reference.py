"""Kneser-Ney, the bits of a mass and the pointer, written plainly from docs/ngram.md."""

from collections import Counter, defaultdict

M = 2**48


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
        p = [max(1, mass) for mass in p]
        p[p.index(max(p))] -= max(0, sum(p) - M)
        return p


def place(masses, target):
    """How many tokens rank above the target."""
    return sorted(range(len(masses)), key=lambda token: (-masses[token], token)).index(target)


def pointer(past):
    """The token that followed the latest of the longest earlier copies of the ending, or None."""
    for length in range(min(32, len(past) - 1), 0, -1):
        for end in range(len(past) - 1, length - 1, -1):
            if past[end - length : end] == past[-length:]:
                return past[end]
    return None
