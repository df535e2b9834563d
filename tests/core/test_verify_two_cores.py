import json
import os
import signal
import tarfile
from pathlib import Path

import psutil
import pytest

from keepgate.verify import checks
from keepgate.verify.ledger import VerifyError, verify_ledger
from tests.support.ledgers import Ledger, rehashed

# Other tests leave threads behind, whose locks the second process never takes.
pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


@pytest.fixture(scope="module")
def lines():
    return Ledger().decided().decided(name="second", seeds=[3, 4]).lines


def first(entries, kind):
    return next(entry["data"] for entry in entries if entry["kind"] == kind)


def test_a_second_process_comes_to_the_same_answer(lines):
    found = verify_ledger(lines, two_cores=True)
    assert found == verify_ledger(lines) and found.provisional_keeps == 2


def test_a_second_process_counts_wins_from_the_hits_in_a_ledger_of_format_1():
    with tarfile.open(Path(__file__).parents[1] / "frozen" / "0.1.0.tar.xz") as tar:
        lines = tar.extractfile("./ledger.jsonl").readlines()
    assert verify_ledger(lines, two_cores=True) == verify_ledger(lines)


@pytest.mark.parametrize(
    ("kind", "forged", "cause"),
    [("verdict", {"arms_kept": 9}, "its arms_kept"), ("released", {"signature": "0" * 128}, "signature")],
)
@pytest.mark.parametrize("ending", [[], [b"a later fault"]])
@pytest.mark.parametrize("batch_bytes", [0, 2**18])
def test_a_fault_that_the_second_process_finds_is_named_first(
    kind, forged, cause, ending, batch_bytes, monkeypatch
):
    monkeypatch.setattr(checks, "_BATCH_BYTES", batch_bytes)
    entries = [json.loads(line) for line in Ledger().decided().lines]
    first(entries, kind).update(forged)
    messages = set()
    for two_cores in (False, True):
        with pytest.raises(VerifyError, match=cause) as refused:
            verify_ledger([*rehashed(entries), *ending], two_cores=two_cores)
        messages.add(str(refused.value))
    assert len(messages) == 1


def test_nothing_verifies_if_the_second_process_dies(lines):
    others = set(psutil.Process().children())

    def read():
        yield from lines
        (second,) = set(psutil.Process().children()) - others
        os.kill(second.pid, signal.SIGKILL)

    with pytest.raises(OSError):
        verify_ledger(read(), two_cores=True)
