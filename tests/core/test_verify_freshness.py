"""What `verify` can tell of a slice's freshness from the overlaps on the ledger."""

import pytest

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.ledger import Kind
from keepgate.verify.ledger import verify_ledger
from tests.core.test_verify import FRESH, FROM_FIRST, refusal
from tests.support.ledgers import FACTS, MANIFEST, SLICE, Ledger

OTHER = "6" * 64


def shares(ledger, shared, split=SLICE, other=OTHER, is_readable=True):
    """Another dataset is added, one of whose splits has this many of a hundred rows."""
    manifest = MANIFEST | {"vocabulary": len(ledger.lines)}
    overlap = {"split": split, "rows": 100, "other": other, "shared": shared, "is_readable": is_readable}
    data = {"digest": sha256_hex(canonical_json(manifest)), "manifest": manifest, "overlaps": [overlap]}
    return ledger.add(Kind.DATASET_ADDED, "lab-b", None, name="other", baselines={}, **data)


def vouch(ledger, by="owner"):
    return ledger.add(Kind.DATASET_VOUCHED, by, None, name="text", digest=FACTS.digest)


def to_its_slice(ledger):
    return ledger.released(**FRESH).claim().record().claim(kind="confirm")


def from_a_model(ledger):
    return ledger.stage(**FROM_FIRST).review().release(starts={"A": {"1": "0" * 64, "2": f"{1:064}"}})


def panel_in_training(ledger, shared):
    return shares(ledger.decided(), shared, MANIFEST["panel"]["file"], MANIFEST["training"]["file"])


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        (lambda x: shares(x, 5).released(**FRESH), "labs could have read"),
        (lambda x: shares(shares(x, 3), 3, other="7" * 64).released(**FRESH), "labs could have read"),
        (lambda x: shares(to_its_slice(x), 5).open_slice(), "labs could have read"),
        (
            lambda x: vouch(shares(x, 5, is_readable=False).restore(OTHER)).released(**FRESH),
            "could have read",
        ),
        (lambda x: x.restore().released(**FRESH), "has not vouched"),
        (lambda x: vouch(x.restore(), by="lab-a"), "role owner"),
        (lambda x: from_a_model(panel_in_training(x, 5)), "has trained on held-out data"),
        (lambda x: shares(x, 101), "more rows than it has"),
    ],
    ids=range(8),
)
def test_a_history_that_uses_stale_data_is_refused(history, cause):
    assert cause in refusal(history(Ledger()).lines)


@pytest.mark.parametrize(
    "history",
    [
        lambda x: to_its_slice(shares(x, 4)).open_slice(),
        lambda x: to_its_slice(shares(x, 100, is_readable=False)).open_slice(),
        lambda x: vouch(x.restore()).released(**FRESH),
        lambda x: from_a_model(panel_in_training(x, 4)),
    ],
    ids=range(4),
)
def test_one_that_stays_within_the_rule_verifies(history):
    ledger = history(Ledger())
    assert verify_ledger(ledger.lines).entries == len(ledger.lines)
