"""Writing a ledger with no service and no gate, so that it can hold what the gate would refuse."""

import copy
import json
import secrets
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from keepgate import signing
from keepgate.canonical import canonical_json, sha256_hex
from keepgate.entries.runs import RunEnded
from keepgate.entries.verdicts import SliceScore
from keepgate.ledger import GENESIS, Kind, write_entry
from keepgate.records import SplitOnRecord, results_from, run_result
from keepgate.rules.results import Pairings
from keepgate.rules.verdict import decide, without_words
from keepgate.structs import as_json, from_json
from tests.support.lab import ANSWERS
from tests.support.sheets import DATASET, sheet_text, staged

ROWS = DATASET.panel_rows
PANEL, SEALED = (json.dumps({"unigram": {"top1": top1, "hits": "0" * ROWS}}) for top1 in (100, 120))
SLICE = "5" * 64
MANIFEST = {
    "format": 1,
    "training": {"file": "3" * 64, "rows": DATASET.training_rows},
    "practice": None,
    "panel": {"file": "4" * 64, "rows": ROWS, "baselines": sha256_hex(PANEL.encode())},
    "sealed": [{"file": SLICE, "rows": ROWS, "baselines": sha256_hex(SEALED.encode())}],
}
FACTS = replace(DATASET, digest=sha256_hex(canonical_json(MANIFEST)))
MEMBERS = {"owner": "owner", "lab-a": "lab", "lab-b": "lab", "pod-1": "worker"}
ATTEMPT = {"worker": "pod-1", "pod": "pod-1", "card": "none", "usd_per_hour": "0"}
ATTEMPT |= dict.fromkeys(("ended_at", "outcome", "seconds", "log"))


@cache
def _staged(text):
    return staged(text, FACTS)


class Ledger:
    """Each method writes one step of the life of the sheet that was staged last."""

    def __init__(self):
        self.lines, self.head, self.keys, self.key = [], GENESIS, None, None
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.revisions = {}
        self.change_key()
        self.first_key = self.keys.key
        for name, role in MEMBERS.items():
            self.add(Kind.MEMBER_ADDED, "owner", None, name=name, role=role)
        dataset = {
            "digest": FACTS.digest,
            "manifest": MANIFEST,
            "baselines": {sha256_hex(PANEL.encode()): PANEL},
        }
        self.add(Kind.DATASET_ADDED, "lab-a", None, name="text", **dataset)

    def add(self, kind, actor, sheet, /, **data):
        self.head, line = write_entry(len(self.lines) + 1, self.head, self.now, kind, actor, sheet, data)
        self.lines.append(line.encode() + b"\n")
        return self

    def note(self, kind, actor, /, **data):
        return self.add(kind, actor, self.sheet.name, **data)

    def member(self, kind, name):
        return self.add(kind, "owner", None, name=name)

    def change_key(self, endorser=None):
        new = Ed25519PrivateKey.generate()
        previous = self.keys and self.keys.fingerprint()
        keys = signing.Keys(key=signing.public_key(new), recovery_key="0" * 64, previous=previous, carried=[])
        endorsement = self.key and signing.sign(endorser or self.key, keys)
        self.key, self.keys = new, keys
        link = signing.KeyLink(keys=keys, signature=signing.sign(new, keys), endorsement=endorsement)
        return self.add(Kind.KEY_SET, "owner", None, **link.model_dump(mode="json"))

    def stage(self, by="lab-a", **keys):
        self.sheet, self.records, self.scores = _staged(sheet_text(**keys)), {}, []
        self.revisions[self.sheet.name] = self.revisions.get(self.sheet.name, 0) + 1
        self.pins = {"revision": self.revisions[self.sheet.name], "digest": self.sheet.digest}
        return self.note(Kind.STAGED, by, **self.pins, sheet=self.sheet.canonical.decode(), tags=[])

    def review(self, verdict="FIT", by="lab-b", **more):
        self.note(Kind.REVIEWED, by, **self.pins, verdict=verdict, **ANSWERS | more)
        self.fit = self.head if verdict == "FIT" else getattr(self, "fit", None)
        return self

    def release(self, by="owner", key=None, **terms):
        usual = {"waived": [], "starts": {}, "slice": SLICE if self.sheet.fresh else None}
        usual |= {"review": self.fit, "expires": self.now + timedelta(days=7), "nonce": secrets.token_hex(32)}
        self.terms = signing.Release(sheet=self.sheet.name, **self.pins, **(usual | terms))
        self.signed = {
            "release": self.terms.model_dump(mode="json"),
            "signature": signing.sign(key or self.key, self.terms),
        }
        self.runs = dict(enumerate(self.sheet.runs(self.terms.nonce, self.terms.seeds)))
        self.attempts = {id: [] for id in self.runs}
        return self.note(Kind.RELEASED, by, **self.signed)

    def wait(self, days):
        self.now += timedelta(days=days)
        return self

    def revoke(self, by="owner"):
        return self.note(Kind.RELEASE_VOIDED, by, nonce=self.terms.nonce, why="revoked")

    def hold(self, tag="all"):
        return self.add(Kind.HOLD_PLACED, "owner", None, name="freeze", tag=tag)

    def claim(self, *ids, kind="train", by="pod-1"):
        runs = [
            {"id": id, "arm": self.runs[id][0], "seed": self.runs[id][1], "attempt": 1}
            for id in ids or self.runs
        ]
        for run in runs if kind == "train" else ():
            attempts = self.attempts[run["id"]]
            attempts.append(ATTEMPT | {"number": len(attempts) + 1, "started_at": self.now.isoformat()})
        claim = {"claim": secrets.token_hex(16), "kind": kind, "pod": "pod-1"}
        return self.note(Kind.CLAIMED, by, **claim, nonce=self.terms.nonce, runs=runs)

    def record(self, *ids, top1=500, steps=None, **changes):
        for id in ids or self.runs:
            arm, seed = self.sheet.arm(self.runs[id][0]), self.runs[id][1]
            metrics = {"rows": ROWS, "top1": top1, "admitted": ROWS, "loss": id}
            self.records[id] = {
                **{"run": id, "arm": arm.name, "seed": seed, "status": "finished", "stop_rule": None},
                **{"stopped_by_owner": False, "reason": None, "rehearsal": False, "start_digest": None},
                **{"sheet_digest": self.sheet.digest, "release": self.terms.nonce, "trainer": arm.trainer},
                **{"code_digest": arm.code_digest, "dataset_digest": FACTS.digest},
                "model_digest": f"{id:064x}",
                "attempts": list(self.attempts[id]),
                "checkpoints": [{"step": step, "metrics": metrics} for step in steps or arm.steps],
            } | changes
            kind = Kind.RUN_FAILED if changes.get("status") == "failed" else Kind.RECORD
            self.note(kind, "pod-1", **self.records[id])
        return self

    def retry(self, *ids, by="owner"):
        return self.note(Kind.RETRIED, by, runs=ids, release=self.signed)

    def open_slice(self):
        return self.note(Kind.SLICE_OPENED, "pod-1", slice=SLICE, baselines=SEALED)

    def confirm(self, top1=500):
        self.scores = [
            {"run": id, "arm": arm, "seed": seed, "metrics": {"top1": top1}}
            for id, (arm, seed) in self.runs.items()
        ]
        return self.note(Kind.SLICE_SCORED, "pod-1", slice=SLICE, scores=self.scores)

    def restore(self, *slices):
        backup = {"taken_at": self.now.isoformat(), "head": {"seq": len(self.lines), "hash": self.head}}
        return self.add(Kind.RESTORED, "keepgate", None, **backup, releases=[], slices=slices)

    def aside(self, steps):
        """Write steps of another sheet, and then go on with this one."""
        other = copy.copy(self)
        steps(other)
        self.head = other.head
        return self

    def again(self, by):
        """Write the last entry as another member's instead."""
        *earlier, last = map(json.loads, self.lines)
        self.lines = rehashed([*earlier, last | {"actor": by}])
        return self

    def decide(self, **changes):
        seeds = self.sheet.seeds_for(self.terms.nonce)
        runs = [run_result(from_json(record, RunEnded)) for record in self.records.values()]
        scores = [SliceScore(**score) for score in self.scores]
        panel, fresh = (SplitOnRecord(text, ROWS, Pairings()) for text in (PANEL, SEALED))
        decision = decide(self.sheet, results_from(seeds, runs, panel, scores, fresh if scores else None))
        # A verdict that leaves out its tries and standing is judged by the rest.
        said = without_words(as_json(decision))
        del said["tries"]
        for verdict in (said, *said["arms"].values()):
            del verdict["caveats"]
        return self.note(Kind.VERDICT, "keepgate", **said | changes)

    def released(self, **keys):
        return self.stage(**keys).review().release()

    def decided(self, **keys):
        return self.released(**keys).claim().record().decide()


def rehashed(entries):
    """The lines of these entries, numbered and chained anew, as a forger would."""
    lines, head = [], GENESIS
    for seq, entry in enumerate(entries, 1):
        at, rest = (
            datetime.fromisoformat(entry["at"]),
            (entry[key] for key in ("kind", "actor", "sheet", "data")),
        )
        head, line = write_entry(seq, head, at, *rest)
        lines.append(line.encode())
    return lines
