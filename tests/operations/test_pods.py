"""Real workers that meet trouble, or have several cards."""

import signal

import pytest

from keepgate_workers.programs.registry import parse_command
from tests.support.forking import children, terminate_through_a_thread
from tests.support.lab import StockedLab
from tests.support.small import sheet_text

SCRIPTS = {
    "hangs": 'echo "on card $CUDA_VISIBLE_DEVICES"; exec sleep 600',
    "quick": """for step in 0 1; do echo "{\\"step\\": $step, \\"metrics\\": {\\"top1\\": 1}}"; done""",
}
SHORT_WAITS = {
    "keepgate.local.FIRST_PAUSE_SECONDS": 0.1,
    "keepgate_workers.place.LIVE_LOG_SECONDS": 0.1,
    "keepgate_workers.pod.DISK_PAUSE_SECONDS": 0.1,
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pods")
    with StockedLab(folder, max_pods=1, lease_seconds=2, sweep_seconds=0.3) as lab:
        lab.commands = {}
        for name, script in SCRIPTS.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)
            lab.commands[name] = f"{name}={folder / name}"
        yield lab


@pytest.fixture
def lab(shared):
    yield shared
    shared.stop_workers()
    shared.workers.clear()
    for log in shared.folder.glob("worker-*.log"):
        log.unlink()


def start(lab, **settings):
    return lab.start_worker(commands="\n".join(lab.commands.values()), constants=SHORT_WAITS, **settings)


def launch(lab, name, command, seeds=(1,), **changes):
    trainer = {
        "command": command,
        "digest": parse_command(lab.commands[command]).digest(),
        "metrics": ["top1"],
    }
    config = {"batches": 1, "name": name}
    return lab.launch(sheet_text(name, trainer=trainer, config=config, seeds=list(seeds), **changes))


def live_logs(lab, name):
    runs = [run for run in lab.runs(name).values() if run["attempts"] and run["attempts"][-1]["log"]]
    return sorted(lab.owner.download(f"/v1/runs/{run['id']}/log").decode().splitlines()[-1] for run in runs)


def test_one_command_serves_every_card_as_one_pod_and_restarts_a_cards_worker(lab, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    machine = start(lab, devices="cuda", usd_per_hour=6)
    name = launch(lab, "cards", "hangs", seeds=(1, 2), device="cuda")
    lab.eventually(lambda: live_logs(lab, name) == ["on card 3", "on card 5"])
    pods = lab.owner.pods()
    assert ([pod["workers"] for pod in pods["items"]], pods["usd_per_hour"]) == ([2], "6")
    children(machine.process)[0].kill()
    lab.eventually(lambda: "was killed by SIGKILL; restarting it" in machine.output())
    lab.eventually(lambda: sorted(run["attempt"] for run in lab.owner.runs(name)) == [1, 2])
    assert (terminate_through_a_thread(machine.process), lab.owner.pods()["items"]) == (0, [])
    lab.owner.stop(name)


def test_a_worker_whose_place_was_taken_while_it_was_paused_gives_up(lab):
    paused = start(lab)
    name = launch(lab, "paused", "hangs")
    lab.eventually(lambda: live_logs(lab, name))
    paused.process.send_signal(signal.SIGSTOP)
    lab.eventually(lambda: not lab.owner.pods()["items"])
    start(lab)
    paused.process.send_signal(signal.SIGCONT)
    assert (paused.process.wait(60), "places for pods are taken" in paused.output()) == (1, True)
    lab.owner.stop(name)
    assert lab.decided(name)["runs"] == {"stopped": 1}


def test_a_worker_that_cannot_write_gives_its_run_back_says_why_and_goes_on_once_it_can(lab):
    worker = start(lab, home=lab.folder / "unwritable")
    (folder,) = (lab.folder / "unwritable" / "worker").iterdir()
    # Root may write to any folder, but not below a file.
    (folder / "scratch").touch()
    name = launch(lab, "unwritable", "quick")
    lab.eventually(lambda: "cannot write to its folder" in worker.output())
    (folder / "scratch").unlink()
    lab.decided(name)
    (run,) = lab.runs(name).values()
    assert [attempt["outcome"] for attempt in run["attempts"]] == ["gave_back", "finished"]
    assert "cannot write to its folder" in run["attempts"][0]["reason"]
