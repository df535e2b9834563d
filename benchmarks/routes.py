"""Calls every route of a served lab, as its members would."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.labs import Served
from keepgate.canonical import sha256_hex
from keepgate.files import digest_of
from keepgate.labcode.archive import write_archive
from tests.labcode.folders import write
from tests.support.desk import PASSPHRASE, Desk, Pod, ok, point
from tests.support.small import sample_text, sheet_text

FRESH = {"fresh": {"again": "top1 > unigram.top1"}}
OWN_CODE = {"code": "code", "train": "python train.py", "predict": "python predict.py"}
FILTERS = [
    "lab=lab-b",
    "verdict=KEEP",
    "dataset=text",
    "setting=kept_cells=16",
    "setting=batches=200",
    "q=dose",
]
FILTERS += ["q=nowhere", "sort=-verdict", "order=oldest", "limit=1000"]
READS = [
    *("me", "members", "keys", "datasets", "datasets/text", "inbox", "holds", "pods", "costs"),
    *("sheets", "sheets?state=fit", "sheets?tag=campaign-0", "sheets?sort=name"),
    *(
        "runs",
        "runs?sheet=sheet-0",
        "runs?status=failed",
        "runs?sort=setting.kept_cells",
        "runs.csv?sheet=sheet-0",
    ),
    *(f"{noun}?{query}" for noun in ("sheets", "runs") for query in FILTERS),
    *("sheets/sheet-0", "sheets/sheet-0/report", "runs/1", "runs/1/model", "runs/1/inputs"),
    *("sheets/sheet-0/file", "sheets/sheet-0/diff/sheet-1", "runs/1/rows", "runs?sort=-metric.top1"),
    *("datasets/text/board", "ledger", "ledger?sheet=sheet-0", "ledger?kind=key_set", "ledger/head"),
]


class TimingDesk(Desk):
    """The tests' desk, on a real socket, noting how long each request takes.

    It sets its scenes by requests too, as the service is in another process.
    """

    def __init__(self, lab: Served) -> None:
        self.tokens = lab.tokens | {"pod-1": lab.tokens["local-worker"]}
        self.http = httpx2.Client(base_url=lab.url, timeout=600, trust_env=False)
        self.times: dict[tuple[str, str], list[float]] = defaultdict(list)

    def send(self, member: str, method: str, path: str, **options: Any) -> httpx2.Response:
        path = path if path.startswith("/") else f"/v1/{path}"
        headers, began = {"Authorization": f"Bearer {self.tokens[member]}"}, time.perf_counter()
        response = self.http.request(
            method, path, headers=headers, **options | {"params": options.get("params") or None}
        )
        self.times[method, path].append(time.perf_counter() - began)
        if not response.is_success:
            raise RuntimeError(f"{method} {path}: {response.text}")
        return response

    def fit(self, name: str, **changes: Any) -> None:
        self.stage(name, **changes)
        self.review(name)

    def release(self, name: str) -> httpx2.Response:
        return self.owner(f"sheets/{name}/release", phrase=self.sheet(name)["phrase"])

    def launch(self, name: str, **changes: Any) -> None:
        self.fit(name, **changes)
        self.release(name)

    def fail(self, name: str, pod: Pod) -> None:
        """Leave a sheet with failed runs."""
        self.launch(name)
        while claim := pod.claim():
            pod.each(claim, end={"outcome": "error"})


def _sheets(desk: TimingDesk, turn: int) -> None:
    name = f"amended-{turn}"
    desk.stage(name)
    desk.stage(name, "more seeds", seeds=[1, 2, 3])
    desk.get(f"sheets/{name}/diff")
    desk.post("lab-a", f"sheets/{name}/invites")
    desk.review(name)
    desk.post("owner", f"sheets/{name}/tags", tags=["costly"])
    desk.post("owner", "holds", name="budget", tag="costly")
    desk.release(name)
    desk.post("owner", f"sheets/{name}/revoke")
    desk.owner("holds/budget/lift")
    desk.post("lab-a", f"sheets/{name}/withdraw")
    desk.post("owner", "ledger/corrections", entry=1, text="a remark")


def _runs(desk: TimingDesk, turn: int) -> None:
    pod, log = desk.pod(), f"log {turn}".encode()
    desk.launch(f"confirmed-{turn}", **FRESH)
    claim, digest = pod.claim(), sha256_hex(log)
    training = desk.get("datasets/text")["manifest"]["training"]["file"]
    pod.fetch(claim, training)
    pod.beat(claim)
    desk.send("lab-a", "GET", f"datasets/text/files/{training}")
    desk.send("pod-1", "GET", f"pods/{pod.id}/work")
    desk.send("pod-1", "PUT", f"uploads/{digest}/0", content=log)
    desk.send("pod-1", "GET", f"uploads/{digest}")
    desk.send("pod-1", "PUT", f"claims/{claim['id']}/files/{digest}", content=log)
    pod.each(claim, checkpoints=[point(0, 0)])
    pod.each(claim, end={"outcome": "error", "log": digest, "outputs": {"notes": digest}})
    for file in ("log", "outputs/notes", f"inputs/{training}"):
        desk.send("viewer", "GET", f"runs/{claim['runs'][0]['id']}/{file}")
    pod.finish(pod.claim())
    pod.confirm(pod.claim())

    name = f"failed-{turn}"
    desk.fail(name, pod)
    first = desk.runs(name)[0]["id"]
    desk.owner(f"runs/{first}/retry")
    desk.owner(f"sheets/{name}/retry")
    desk.post("owner", f"runs/{first}/stop")
    desk.post("owner", f"sheets/{name}/stop")
    pod.leave()


def _code(desk: TimingDesk, turn: int) -> None:
    name, folder = (
        f"own-{turn}",
        write(Path("code"), {"train.py": f"print({turn})\n" * 500, "predict.py": ""}),
    )
    write_archive(folder, archive := Path("code.tar"))
    pins = {"archive": digest_of(archive), "python": "3.15"}
    desk.send("lab-a", "PUT", f"code/{pins['archive']}", content=archive.read_bytes())
    desk.post("lab-a", "sheets", text=sheet_text(name, trainer=OWN_CODE, config={}), code=pins)
    for part in ("", "/diff", "/archive"):
        desk.send("viewer", "GET", f"sheets/{name}/code{part}")
    desk.send("viewer", "GET", f"sheets/{name}/code/file", params={"path": "train.py"})


def _members(desk: TimingDesk, lab: Served, turn: int) -> None:
    desk.post("owner", "members", name=f"viewer-{turn}", role="viewer")
    desk.post("owner", f"members/viewer-{turn}/token")
    desk.send("owner", "DELETE", f"members/viewer-{turn}")
    desk.post("viewer", "sign-in-links")
    desk.owner("keys/change", new_passphrase=PASSPHRASE)
    recovered = desk.post("owner", "keys/recover", recovery_code=lab.recovery_code, new_passphrase=PASSPHRASE)
    lab.recovery_code = ok(recovered)["recovery_code"]


def call_routes(desk: TimingDesk, lab: Served, turns: int) -> None:
    for turn in range(turns):
        for path in (*READS, "/healthz", "/readyz", "/metrics"):
            desk.send("viewer", "GET", path)
        _sheets(desk, turn)
        _runs(desk, turn)
        _code(desk, turn)
        _members(desk, lab, turn)
    text = {"files": ("a.txt", sample_text(seed=1))}
    desk.send("lab-a", "POST", "datasets", params={"name": "by-route"}, files=text)
    for path in ("runs.csv", "ledger/export"):
        desk.send("viewer", "GET", path)
