"""One form for all the ways of writing a rule, as far as rearranging sums can find it."""

from fractions import Fraction

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.numbers import Exact
from keepgate.sheet.model import Sheet
from keepgate.sheet.reads import START
from keepgate.sheet.syntax import MIRRORED, Node

Sum = dict[str, Exact]
"""The weight of each term, by its digest."""

_CONSTANT = ""
# A chain of `let`s can square a number again and again.
_MOST_BITS = 2000
_IN_ANY_ORDER = ("+", "*", "and", "or", "min", "max")


class RuleForms:
    """Digests of rules that leave out names, `let`s, the order of operands and how a sum is arranged."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._digests: dict[Node, str] = {}
        self._sums: dict[Node, Sum] = {}

    def digest(self, node: Node) -> str:
        node = self._sheet.names.resolved(node)
        if node not in self._digests:
            parts = self._comparison(node) if node.op in MIRRORED else self._operation(node)
            self._digests[node] = sha256_hex(canonical_json(parts))
        return self._digests[node]

    def _operation(self, node: Node) -> list[object]:
        sheet, operands = self._sheet, [_written(self._sum(arg)) for arg in node.args]
        reads = [
            read._replace(owner=read.owner if read.owner in (*sheet.baselines, "", START) else "an arm")
            for read in sheet.names.direct_reads(node)
        ]
        return [node.op, reads, sorted(operands) if node.op in _IN_ANY_ORDER else operands]

    def _comparison(self, node: Node) -> list[object]:
        """As a sum whose first term has the weight 1, against zero."""
        gap = _plus(self._sum(node.args[0]), self._sum(node.args[1]), -1)
        first = gap[max(gap)] if gap else 1
        return [node.op if first > 0 else MIRRORED[node.op], _written(_plus({}, gap, 1 / Fraction(first)))]

    def _sum(self, node: Node) -> Sum:
        node = self._sheet.names.resolved(node)
        if node not in self._sums:
            found = self._linear(node)
            is_small = found is not None and all(_bits(weight) < _MOST_BITS for weight in found.values())
            self._sums[node] = found if found is not None and is_small else {self.digest(node): 1}
        return self._sums[node]

    def _linear(self, node: Node) -> Sum | None:
        if node.op == "number":
            return _plus({}, {_CONSTANT: node.value}, 1)
        if node.op not in ("+", "-", "negate", "*", "/"):
            return None
        left, right = self._sum(node.args[0]), self._sum(node.args[-1])
        if node.op in ("+", "-", "negate"):
            return _plus({} if node.op == "negate" else left, right, 1 if node.op == "+" else -1)
        if node.op == "/":
            return _plus({}, left, 1 / Fraction(right[_CONSTANT])) if right.keys() == {_CONSTANT} else None
        for factor, other in (left, right), (right, left):
            if factor.keys() <= {_CONSTANT}:
                return _plus({}, other, factor.get(_CONSTANT, 0))
        return None


def _plus(left: Sum, right: Sum, times: Exact) -> Sum:
    total = {term: left.get(term, 0) + times * right.get(term, 0) for term in left.keys() | right.keys()}
    return {term: weight for term, weight in total.items() if weight}


def _bits(weight: Exact) -> int:
    return weight.numerator.bit_length() + weight.denominator.bit_length()


def _written(terms: Sum) -> str:
    return " ".join(f"{weight} {term}" for term, weight in sorted(terms.items()))
