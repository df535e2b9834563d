"""Whether a file of text writes decimals with a point or a comma. It never guesses at `1,234`."""

import re
from dataclasses import dataclass, field
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from keepgate.wording import brief

from ..recipe import DatasetError
from .cells import NUMBER_LIKE, SAMPLE_CELLS, TEXT, is_missing_word

OTHER = {".": ",", ",": "."}
USUAL = {",": ".", ";": ","}
"""The decimal mark that goes with a delimiter."""
# A cell whose mark must be decimal; one whose mark must be for thousands; and one that could be either.
DECIMAL = r"^\D*((\d{4,}|0|\d+([OTHER'\p{Zs}]\d{3})+)[MARK]\d+|\d*[MARK](\d\d?|\d{4,}))(\D*|[eE].*)$"
THOUSANDS = r"^\D*[1-9]\d{0,2}([MARK]\d{3})+([MARK]\d{3}|[OTHER]\d+)\D*$"
AMBIGUOUS = r"^\D*[1-9]\d{0,2}[MARK]\d{3}\D*$"
ADVICE = "name the decimal mark with --decimal . or --decimal ,"


@dataclass
class DecimalMark:
    """Sees each batch of one file in turn, since the cell that raises a doubt may lie anywhere."""

    file: str
    delimiter: str
    settled: str | None = None
    examples: dict[tuple[str, str], str | None] = field(default_factory=dict)

    def of(self, table: pa.Table) -> str:
        @cache
        def numbers_with(mark: str) -> list[pa.ChunkedArray]:
            return [each for each in table.columns if _may_hold(each, mark) and _is_numeric(each)]

        def seen(form: str, mark: str) -> str | None:
            if not self.examples.get((form, mark)):
                found = (first_cell(column, form, mark) for column in numbers_with(mark))
                self.examples[form, mark] = next(filter(None, found), None)
            return self.examples[form, mark]

        point, comma = seen(DECIMAL, "."), seen(DECIMAL, ",")
        self.settled = self.settled or ("." if point else "," if comma else None)
        mark = self.settled or "."
        # Where the point is usual, `1,2` beside `0.5` is more likely a list.
        if point and comma and "," in (mark, USUAL.get(self.delimiter)):
            raise DatasetError(f"{self.file} has both {brief(point)} and {brief(comma)}; {ADVICE}")
        other, usual = OTHER[mark], USUAL.get(self.delimiter)
        doubt = seen(AMBIGUOUS, other)
        if doubt and not seen(DECIMAL, other):
            is_shown = not usual and seen(DECIMAL, mark)
            if usual == mark or is_shown or seen(THOUSANDS, other):
                self.settled, doubt = mark, None
        if not (doubt or self.settled) and (cell := seen(AMBIGUOUS, ".")):
            self.settled, doubt = mark, cell if usual == "," else None
        if doubt:
            raise DatasetError(
                f"in {self.file}, {brief(doubt)} could be about one or about a thousand times that; {ADVICE}"
            )
        return mark


def first_cell(column: pa.ChunkedArray, form: str, mark: str) -> str | None:
    pattern = form.replace("MARK", mark).replace("OTHER", OTHER[mark])
    found = column.filter(pc.match_substring_regex(column, pattern))
    found = found.filter(pc.match_substring_regex(pc.utf8_trim_whitespace(found), NUMBER_LIKE))
    return str(found[0].as_py()) if len(found) else None


def with_mark(text: str, mark: str) -> str:
    """For a number that a program wrote, with a point, and that is to be read among cells with this mark."""
    return text.replace(".", mark) if mark != "." and re.fullmatch(r"-?\d+\.\d+(e[-+]?\d+)?", text) else text


def _may_hold(column: pa.ChunkedArray, mark: str) -> bool:
    """By its bytes, which spares most columns a search of each cell."""
    return any(mark.encode() in bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)


def _is_numeric(column: pa.ChunkedArray) -> bool:
    """Half is enough, since a row of units or a repeated header is dropped later."""
    sample = pc.utf8_trim_whitespace(column.drop_null()[:SAMPLE_CELLS].cast(TEXT))
    fits = pc.or_(pc.match_substring_regex(sample, NUMBER_LIKE), is_missing_word(sample))
    return bool(2 * (pc.sum(fits).as_py() or 0) >= len(sample))
