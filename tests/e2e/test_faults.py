"""Workers and services that die, stall, lie or lose messages."""

import itertools
import json
import signal
from collections import Counter, defaultdict

import psutil
import pytest

from keepgate.local import free_port
from keepgate_workers.programs.registry import parse_command
from keepgate_workers.replay import replay
from tests.support.forking import terminate_through_a_thread
from tests.support.lab import ALERT
from tests.support.proxy import Proxy
from tests.support.small import sheet_text

ENDLESS = {"config": {"batches": 2**31 - 1}, "seeds": [1]}
# Reports step 0, waits for the test to let it go on, and finishes.
PATIENT = """#!/bin/sh
echo '{"step": 0, "metrics": {"top1": 0}}'
echo $$ > "HERE.pid"
until [ -e "HERE.go" ]; do sleep 0.02; done
echo $$ > outputs/model
echo '{"step": 1, "metrics": {"top1": 400}}'
"""


class Patient:
    def __init__(self, folder):
        self.path = folder / "patient"
        self.path.write_text(PATIENT.replace("HERE", str(self.path)))
        self.path.chmod(0o755)
        self.registration = f"patient={self.path}"

    def sheet(self, name):
        trainer = {
            "command": "patient",
            "digest": parse_command(self.registration).digest(),
            "metrics": ["top1"],
        }
        return sheet_text(name, trainer=trainer, config={"batches": 1}, seeds=[1])

    def pid(self):
        file = self.path.with_suffix(".pid")
        return int(file.read_text() or 0) if file.exists() else 0

    def go(self):
        self.path.with_suffix(".go").touch()


@pytest.fixture
def patient(tmp_path):
    return Patient(tmp_path)


def only_run(lab, name):
    (run,) = lab.eventually(lambda: lab.runs(name)).values()
    return run


def steps(lab, name):
    """How far each seed has come."""
    return {run["seed"]: run["step"] for run in lab.owner.runs(name)}


def outcomes(run):
    return [attempt["outcome"] for attempt in run["attempts"]]


@pytest.fixture
def proxy(lab):
    """It notes the snapshot that each claim starts from."""

    def note(path, body):
        if path == "/v1/claims":
            proxy.snapshots.append(json.loads(body)["runs"][0]["snapshot"])
        return body

    with Proxy(lab.port, rewrite=note) as proxy:
        proxy.snapshots = []
        yield proxy


def test_a_killed_run_resumes_from_its_checkpoint_to_the_same_digest(lab, proxy):
    reports = itertools.count()
    proxy.fate = lambda _, path: "drop_request" if path.endswith("/report") and next(reports) >= 2 else "pass"
    first = lab.start_worker(url=proxy.url, home=lab.folder / "lost-with-the-pod")
    config = {"batches": 300, "guard": {"rows": 100}}
    name = lab.launch(sheet_text("resumed", config=config, checkpoints=[200, 212], seeds=[1]))
    lab.eventually(lambda: len(only_run(lab, name)["checkpoints"]) == 2)
    first.kill()
    proxy.fate = lambda *_: "pass"
    lab.start_worker(url=proxy.url)
    lab.decided(name)
    run = only_run(lab, name)
    assert (proxy.snapshots[1]["step"], outcomes(run)) == (200, ["lapsed", "finished"])
    assert [point["step"] for point in run["checkpoints"]] == [0, 200, 212, 300]
    assert replay(lab.author, run["id"])["matches"]


def test_a_clean_shutdown_loses_no_step_and_costs_no_attempt(lab, proxy):
    first = lab.start_worker(constants=ALERT)
    name = lab.launch(sheet_text("handed-over", **ENDLESS))
    step = lab.eventually(lambda: steps(lab, name).get(1))
    assert terminate_through_a_thread(first.process) == 0
    assert outcomes(only_run(lab, name)) == ["gave_back"]
    lab.start_worker(url=proxy.url)
    assert lab.eventually(lambda: proxy.snapshots)[0]["step"] >= step


def test_the_owner_stops_one_run_and_then_the_rest_and_the_worker_goes_on(lab):
    lab.start_worker(constants=ALERT)
    name = lab.launch(sheet_text("stopped", **ENDLESS | {"seeds": [1, 2]}))
    lab.eventually(lambda: any(steps(lab, name).values()))
    (first,) = (run["id"] for run in lab.owner.runs(name) if run["seed"] == 1)
    lab.owner.stop_run(first)
    lab.eventually(lambda: lab.owner.run(first)["status"] == "stopped")
    step = steps(lab, name)[2]
    lab.eventually(lambda: steps(lab, name)[2] > step)
    lab.owner.stop(name)
    assert lab.decided(name)["verdict"] == "diagnostic_stop"
    assert all(run["record"]["stopped_by_owner"] for run in lab.runs(name).values())
    assert lab.decide(sheet_text("after-a-stop", seeds=[1]))["runs"] == {"finished": 1}


def test_every_request_is_dropped_unanswered_and_repeated(lab):
    troubles = ["drop_request", "drop_reply", "repeat"]
    fates = defaultdict(lambda: itertools.cycle(troubles))
    # A report's files are all sent again with it. Each goes through the troubles once, and is then repeated.
    file_fates = defaultdict(lambda: itertools.chain(troubles, itertools.repeat("repeat")))

    def fate(method, path):
        return next((file_fates if method == "PUT" else fates)[method, path])

    with Proxy(lab.port, fate) as proxy:
        impatient = {"keepgate.failed_requests.LONGEST_PAUSE_SECONDS": 0.01}
        lab.start_worker(url=proxy.url, ask_seconds=0.05, constants=impatient)
        rules = {"bars": {"learns": "accepted > 0 and top8 > 0"}, "fresh": {"again": "top8 > 0"}}
        assert lab.decide(sheet_text("noisy", **rules))["verdict"] == "KEEP"
    kinds = Counter(entry["kind"] for entry in lab.owner.ledger(sheet="noisy"))
    assert (kinds["claimed"], kinds["record"], kinds["slice_scored"], kinds["verdict"]) == (2, 2, 1, 1)


def test_a_stalled_worker_is_superseded_and_lets_go(lab, patient):
    stalled = lab.start_worker(commands=patient.registration)
    name = lab.launch(patient.sheet("superseded"))
    first = lab.eventually(patient.pid)
    stalled.process.send_signal(signal.SIGSTOP)
    lab.start_worker(commands=patient.registration)
    lab.eventually(lambda: patient.pid() not in (0, first))
    stalled.process.send_signal(signal.SIGCONT)
    lab.eventually(lambda: not psutil.pid_exists(first))
    patient.go()
    lab.decided(name)
    run = only_run(lab, name)
    assert outcomes(run) == ["lapsed", "finished"]
    assert int(lab.author.download(f"/v1/runs/{run['id']}/model")) == patient.pid()
    stalled.check_alive()


def test_a_result_outlives_both_the_service_and_the_worker(lab, patient):
    worker = lab.start_worker(commands=patient.registration)
    name = lab.launch(patient.sheet("kept"))
    pid = lab.eventually(patient.pid)
    lab.eventually(lambda: only_run(lab, name)["checkpoints"])
    lab.service.kill()
    patient.go()
    lab.eventually(
        lambda: any(
            b"finished" in (kept.parent / "body.json").read_bytes()
            for kept in lab.home.glob("worker/*/outbox/*/address.json")
        )
    )
    worker.kill()
    lab.start_worker(commands=patient.registration, wait=False)
    lab.start_service()
    lab.decided(name)
    run = only_run(lab, name)
    assert outcomes(run) == ["finished"]
    assert int(lab.author.download(f"/v1/runs/{run['id']}/model")) == pid == patient.pid()


def test_a_killed_worker_takes_its_command_along_and_a_model_that_was_due_is_trained_again(lab, patient):
    # Its last score comes before it waits and saves.
    patient.path.write_text(
        patient.path.read_text().replace('0, "metrics": {"top1": 0', '1, "metrics": {"top1": 400')
    )
    worker = lab.start_worker(commands=patient.registration)
    name = lab.launch(patient.sheet("orphan"))
    pid = lab.eventually(patient.pid)
    lab.eventually(lambda: only_run(lab, name)["checkpoints"])
    worker.kill()
    lab.eventually(lambda: not psutil.pid_exists(pid), 10)
    patient.go()
    lab.start_worker(commands=patient.registration)
    lab.decided(name)
    run = only_run(lab, name)
    assert outcomes(run) == ["lapsed", "finished"]
    assert int(lab.author.download(f"/v1/runs/{run['id']}/model")) == patient.pid() != pid


def test_a_pod_with_a_dead_broker_does_the_work_and_exits_when_idle(lab):
    name = lab.launch(sheet_text("no-broker", seeds=[1]))
    worker = lab.start_worker(
        broker_url=f"redis://127.0.0.1:{free_port()}/0", exit_when_idle=0.2, pod_name="rented", wait=False
    )
    assert worker.process.wait(60) == 0
    assert lab.owner.sheet(name)["state"] == "decided"
    assert "rented" not in [pod["name"] for pod in lab.owner.pods()["items"]]


def test_a_rented_pod_that_never_reaches_the_service_ends_itself(lab):
    worker = lab.start_worker(url=f"http://127.0.0.1:{free_port()}", exit_when_idle=0.1, wait=False)
    assert worker.process.wait(60) == 1
    assert "error: no answer from" in worker.output()


def test_a_worker_that_may_not_join_says_why(lab):
    wrong_key = lab.start_worker(owner_key="0" * 64, wait=False)
    too_dear = lab.start_worker(usd_per_hour=9, wait=False)
    assert (wrong_key.process.wait(60), too_dear.process.wait(60)) == (1, 1)
    assert "not in this lab's chain of keys" in wrong_key.output()
    assert "an hour" in too_dear.output() and "Traceback" not in too_dear.output()


def test_changing_and_recovering_the_passphrase_strands_no_pod(lab):
    before = lab.launch(sheet_text("old-key", seeds=[1]))
    lab.owner.change_passphrase(lab.passphrase, "the second passphrase")
    lab.passphrase = "the second passphrase"
    lab.start_worker()
    assert lab.decided(before)["runs"] == {"finished": 1}
    recovered = lab.owner.recover_passphrase(lab.recovery_code, "the third passphrase")
    lab.passphrase, lab.recovery_code = "the third passphrase", recovered["recovery_code"]
    assert lab.decide(sheet_text("new-key", seeds=[1]))["runs"] == {"finished": 1}
