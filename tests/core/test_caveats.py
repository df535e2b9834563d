"""Whose scores a KEEP rests on, when its control is an arm of an earlier sheet."""

import pytest

from keepgate.rules.standing import Background, caveats_of
from keepgate.sheet.links import OtherSheets
from keepgate.sheet.parse import parse_sheet
from keepgate.sheet.pin import pin
from tests.support.sheets import COMMAND, DATASET, sheet_text, staged


@pytest.mark.parametrize(
    ("trainer", "bar", "caveats"),
    [
        (COMMAND, "top1 > before.top1", ["self_reported"]),
        (COMMAND, "wins(before) > losses(before)", ["self_reported"]),
        (COMMAND, "top1 > unigram.top1", []),
        ("discrete", "top1 > before.top1", []),
    ],
)
def test_a_bar_against_an_earlier_commands_scores_is_self_reported(trainer, bar, caveats):
    earlier = staged(name="earlier", trainer=trainer)
    text = sheet_text(
        controls=["unigram", {"sheet": "earlier", "arm": "A", "as": "before"}],
        bars={"ahead": bar},
        fresh={"holds": "beats(unigram)"},
    )
    sheet = pin(parse_sheet(text, others=OtherSheets(staged=lambda _: earlier)), DATASET)
    assert [caveat.code for caveat in caveats_of(sheet, "A", Background())] == caveats
