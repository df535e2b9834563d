"""A signed release must pin just what the earlier sheets' entries hold."""

import pytest

from keepgate.verify.ledger import VerifyError, verify_ledger
from tests.support.ledgers import Ledger

AGAINST = {"controls": [{"sheet": "trial", "arm": "A", "as": "before"}]}


@pytest.mark.parametrize(
    ("first", "second", "pins", "words"),
    [
        ({}, {"after": {"sheet": "trial", "outcome": "law"}}, {}, "`after`"),
        ({}, {"seeds": {"from": "trial"}}, {"seeds": [1, 3]}, "not the seeds of trial"),
        ({}, AGAINST, {"controls": {"before": dict.fromkeys("12", "0" * 64)}}, "other records"),
        ({"checks": {"c": "top1 < 5"}}, AGAINST, {}, "was blocked"),
    ],
)
def test_a_release_that_the_earlier_sheet_does_not_bear_out_is_refused(first, second, pins, words):
    ledger = Ledger().decided(**first).stage(name="second", **second).review().release(**pins)
    with pytest.raises(VerifyError, match=words):
        verify_ledger(ledger.lines, ledger.first_key)
