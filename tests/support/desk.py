"""The service in this process, with a clock that tests move and pods whose numbers tests choose."""

import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from keepgate.canonical import sha256_hex
from keepgate.protocol import Report
from keepgate_kernels.trainers import TRAINERS
from keepgate_service.context import Service
from keepgate_service.releases import releasing
from keepgate_service.releases.gate import phrase_for
from keepgate_service.sheets import reviews, staging
from keepgate_service.sheets.schemas import NewReview
from keepgate_service.store.accounts import holder_of
from keepgate_service.store.keys import unlock
from keepgate_service.store.sheets import find_sheet
from keepgate_service.sweeper import sweep
from tests.support.lab import ANSWERS, PASSPHRASE
from tests.support.small import sample_text, sheet_text

LAST = 200
ROWS = 500
TEXT = sample_text(800)
_COMPILED = {}

on_both_databases = pytest.mark.parametrize("template_lab", ["sqlite", "postgresql"], indirect=True)
"""For a test that races, or depends on how values are stored or sorted. CI runs the rest on both too."""
scene = pytest.mark.scene.with_args
"""For a test whose desk starts with what this function, if any, does to it, in place of the usual dataset."""


class Recorder(list):
    """Stands for the broker and for Apprise, which have tests of their own."""

    wake = list.append

    def send(self, title, body):
        self.append(title)

    def close(self):
        pass


class TimedService(Service):
    ahead = timedelta()

    def __init__(self, settings):
        super().__init__(settings)
        # Statements are cached by dialect, so each new engine would compile them all again.
        self.engine.connect().close()
        self.engine.dialect, compiled = _COMPILED.setdefault(self.engine.name, (self.engine.dialect, {}))
        self.engine.update_execution_options(compiled_cache=compiled)
        self.writing = threading.local()
        for store in (self.blobs, self.sealed):
            store.backend = OutsideTheLock(store.backend, self)

    def clock(self):
        return datetime.now(UTC) + self.ahead

    @contextmanager
    def write(self):
        with super().write() as db:
            self.writing.now = True
            try:
                yield db
            finally:
                self.writing.now = False

    def require_no_lock(self, what):
        assert not getattr(self.writing, "now", False), f"{what} while the write lock is held"


class OutsideTheLock:
    """A store's backend, which fails any test that uses it inside `service.write()`."""

    def __init__(self, backend, service):
        self.backend, self.service = backend, service

    def __getattr__(self, name):
        self.service.require_no_lock("the store is used")
        return getattr(self.backend, name)


def code(response, status=409):
    """The reason in a refusal."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()["type"].removeprefix("urn:keepgate:")


def ok(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


class Desk:
    """Its members are owner, lab-a, lab-b, viewer, pod-1 and pod-2, and its dataset is `text`."""

    def __init__(self, http, settings, secrets):
        self.http = http
        self.secrets = secrets
        self.tokens = dict(secrets["tokens"])
        self.service = http.app.state.service = TimedService(settings)
        self.wakes = self.service.waker = Recorder()
        self.notes = self.service.notifier = Recorder()

    def send(self, member, method, path, **options):
        headers = {"Authorization": f"Bearer {self.tokens[member]}"} | options.pop("headers", {})
        return self.http.request(method, f"/v1/{path}", headers=headers, **options)

    def post(self, member, path, /, **body):
        return self.send(member, "POST", path, json=body)

    def get(self, path, **params):
        return ok(self.send("viewer", "GET", path, params=params))

    def owner(self, path, /, **body):
        """With the passphrase."""
        return self.post("owner", path, **{"passphrase": PASSPHRASE} | body)

    def wait(self, seconds):
        self.service.ahead += timedelta(seconds=seconds)
        sweep(self.service)

    def lapse(self):
        self.wait(self.service.settings.lease_seconds + 1)

    def stage(self, name="s", reason=None, member="lab-a", **changes):
        return self.post(member, "sheets", text=sheet_text(name, **changes), reason=reason)

    def review(self, name="s", verdict="FIT", member="lab-b", **more):
        return self.post(member, f"sheets/{name}/reviews", verdict=verdict, **ANSWERS | more)

    def release(self, name="s", despite="", **body):
        with self.service.read() as db:
            phrase = phrase_for(find_sheet(db, name))
        return self.owner(f"sheets/{name}/release", **{"phrase": phrase + despite} | body)

    def caller(self, member):
        with self.service.connect() as connection:
            return holder_of(connection, sha256_hex(self.tokens[member].encode()))

    def fit(self, name="s", reason=None, member="lab-a", **changes):
        """This and the next two only set a scene, so they call what routes call, and spare the answers."""
        prepared = staging.prepare(self.service, sheet_text(name, **changes), "sheet")
        author, reviewer = self.caller(member), self.caller("lab-b")
        with self.service.write() as db:
            staging.stage(db, author, prepared, reason)
        with self.service.write() as db:
            reviews.review(db, reviewer, name, NewReview(verdict="FIT", **ANSWERS))

    def launch(self, name="s", **changes):
        self.fit(name, **changes)
        unlocked = unlock(self.service, self.caller("owner"), PASSPHRASE)
        with self.service.write() as db:
            releasing.release(db, unlocked, name, phrase_for(find_sheet(db, name)))

    def decide(self, name="s", top1=400, **changes):
        self.launch(name, **changes)
        pod = self.pod()
        ok(pod.finish(pod.claim(), top1))
        pod.leave()

    def sheet(self, name="s"):
        return self.get(f"sheets/{name}")

    def runs(self, name="s"):
        return self.get("runs", sheet=name)["items"]

    def export(self):
        return self.send("viewer", "GET", "ledger/export").content.splitlines()

    def entries(self, kind):
        return [entry for entry in map(json.loads, self.export()) if entry["kind"] == kind]

    def pod(self, member="pod-1", **changes):
        pod = Pod(self, member, **changes)
        ok(pod.join())
        return pod


class Pod:
    def __init__(self, desk, member="pod-1", most_runs=128, **changes):
        self.desk, self.member, self.id = desk, member, uuid.uuid4().hex
        offer = {"name": "discrete", "code_digest": TRAINERS["discrete"].code_digest, "most_runs": most_runs}
        self.terms = {"id": self.id, "name": member, "card": "none", "usd_per_hour": "0"}
        self.terms |= {"devices": ["host", "cuda"], "trainers": [offer]} | changes

    def join(self):
        return self.desk.post(self.member, "pods", **self.terms)

    def leave(self):
        ok(self.desk.send(self.member, "DELETE", f"pods/{self.id}"))

    def claim(self, claim_id=None):
        return ok(self.desk.post(self.member, "claims", id=claim_id or uuid.uuid4().hex, pod=self.id))

    def beat(self, *claims, **steps):
        path = f"pods/{self.id}/heartbeat"
        return self.desk.post(self.member, path, claims=[claim["id"] for claim in claims], **steps)

    def report(self, claim, runs, files=(), **more):
        body = Report(runs=runs, files=list(files), **more).model_dump(mode="json")
        return self.desk.post(self.member, f"claims/{claim['id']}/report", **body)

    def each(self, claim, files=(), **part):
        """Report the same for every run of the claim."""
        return self.report(claim, [{"run": run["id"]} | part for run in claim["runs"]], files)

    def finish(self, claim, top1=400, seconds=1, **scores):
        models = [f"model of {run['arm']} on {run['seed']}".encode() for run in claim["runs"]]
        runs = [
            {
                "run": run["id"],
                "checkpoints": [point(0, 0, loss=run["seed"]), point(LAST, top1) | scores],
                "end": {"outcome": "finished", "model": sha256_hex(model), "seconds": seconds},
            }
            for run, model in zip(claim["runs"], models, strict=True)
        ]
        return self.report(claim, runs, models, device={"kind": "made up"})

    def fetch(self, claim, digest):
        return self.desk.send(self.member, "GET", f"claims/{claim['id']}/files/{digest}")

    def confirm(self, claim, top1=400):
        scores = [{"run": run["id"], "metrics": point(0, top1)["metrics"]} for run in claim["runs"]]
        return self.desk.post(self.member, f"claims/{claim['id']}/confirm", scores=scores)


def point(step, top1, **more):
    return {"step": step, "metrics": {"rows": ROWS, "top1": top1} | more}


def together(*actions):
    """Their results, having started them at the same moment."""
    barrier = threading.Barrier(len(actions))

    def act(action):
        barrier.wait()
        return action()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(act, actions))
