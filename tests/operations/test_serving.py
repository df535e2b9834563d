"""`keepgate serve` as an operator meets it: several at once, its log, readiness and shutdown."""

import http.client
import json
import logging

import httpx2
import psutil
import pytest

from keepgate import broker, local
from keepgate.client import Client, ServiceError
from keepgate_service import bootstrap
from keepgate_service.operations.logs import configure_logs
from keepgate_service.settings import load_settings
from tests.cli.shell import Shell
from tests.support.forking import children, constants
from tests.support.lab import PASSPHRASE, Lab
from tests.support.servers import Postgres, Redis
from tests.support.small import sheet_text
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    with Postgres() as postgres, Redis() as redis:
        url = postgres.url(postgres.new_database()).replace("keepgate@", "keepgate:hunter2@")
        with Lab(tmp_path_factory.mktemp("lab"), url, redis.url, log_level="debug", sweep_seconds=0.2) as lab:
            lab.plant_dataset()
            yield lab, postgres, redis


def variables(lab):
    return {f"KEEPGATE_{key.upper()}": str(value) for key, value in lab.settings.items()}


def test_two_processes_serve_one_lab_and_agree_on_its_metrics(production):
    lab, port = production[0], local.free_port()
    with local.start_service(lab.home, port, variables(lab), lab.folder / "second.log"):
        second = f"http://127.0.0.1:{port}"
        worker = lab.start_worker(url=second)
        assert lab.decide(sheet_text("shared"))["runs"] == {"finished": 2}
        worker.stop()
        with Client(second, lab.tokens["owner"]) as other:
            scrapes = [client.download("/metrics").decode().splitlines() for client in (lab.owner, other)]
    first, second = ([line for line in lines if line.startswith("keepgate_runs")] for lines in scrapes)
    assert first == second and 'keepgate_runs{status="finished"} 2.0' in first
    assert [any("/report" in line for line in lines) for lines in scrapes] == [False, True]


def test_the_sweeper_makes_good_the_wake_up_that_redis_lost(production):
    lab, _, redis = production
    redis.kill()
    name = lab.launch(sheet_text("lost", seeds=[1]))
    lab.eventually(lambda: "took no wake-up" in lab.service.output())
    redis.start()
    with redis.client() as client:
        lab.eventually(lambda: client.llen(broker.queue_name("host")))
    worker = lab.start_worker()
    assert lab.decided(name)["runs"] == {"finished": 1}
    worker.stop()


def test_readiness_follows_the_database_and_the_log_holds_no_secret(production):
    lab, postgres, _ = production
    with pytest.raises(ServiceError):
        lab.owner.release("shared", "release shared 00000000", "a mistyped passphrase")
    httpx2.get(f"{lab.url}/v1/{lab.tokens['owner']}?passphrase=in-a-query")
    postgres.kill()
    assert [httpx2.get(f"{lab.url}/{path}").status_code for path in ("healthz", "readyz")] == [200, 503]
    postgres.start()
    lab.eventually(lambda: httpx2.get(f"{lab.url}/readyz").is_success)

    log = lab.service.output()
    # Both streams go to one file, and `serve` greets on the other.
    events = [
        json.loads(line)
        for line in log.splitlines()
        if "keepgate dashboard" not in line and lab.url not in line
    ]
    refused = {"route": "/v1/sheets/{name}/release", "status": 403, "member": "owner", "level": "info"}
    assert any(refused.items() <= event.items() for event in events)
    assert any(event["level"] == "error" and "storage" in event["event"] for event in events)
    secrets = ["hunter2", "mistyped", "in-a-query", lab.passphrase, *lab.tokens.values()]
    assert not any(secret in log for secret in secrets)


def test_the_commands_back_up_a_running_lab_and_restore_it_elsewhere(production, tmp_path):
    lab = production[0]
    lab.launch(sheet_text("unused"))
    made = Shell(variables(lab) | {"KEEPGATE_HOME": str(lab.home)}).json("backup", tmp_path / "backup")
    assert made["head"] == lab.owner.ledger_head()
    assert "unused" in Shell({"KEEPGATE_HOME": str(tmp_path / "home")})("restore", tmp_path / "backup")
    lab.owner.revoke("unused")


def test_a_shutdown_finishes_the_request_in_hand(production):
    lab, body = production[0], json.dumps({"text": sheet_text("last")}).encode()
    connection = http.client.HTTPConnection("127.0.0.1", lab.port)
    headers = {"Authorization": f"Bearer {lab.tokens['lab-a']}", "Content-Type": "application/json"}
    connection.request("POST", "/v1/sheets", body[:10], headers | {"Content-Length": str(len(body))})
    lab.owner.me()
    lab.service.process.terminate()

    def is_closed():
        try:
            httpx2.get(f"{lab.url}/healthz")
        except httpx2.TransportError:
            return True

    lab.eventually(is_closed)
    connection.send(body[10:])
    assert connection.getresponse().status == 200
    assert lab.service.process.wait(30) == 0
    lab.start_service()
    assert lab.owner.sheet("last")["state"] == "staged"


def test_a_service_restarts_its_local_worker_and_takes_it_along_when_killed(tmp_path):
    bootstrap.init(load_settings(home=tmp_path), PASSPHRASE)
    settings = {"KEEPGATE_HOME": str(tmp_path), "KEEPGATE_DEVICES": "host"}
    with constants({"keepgate.local.FIRST_PAUSE_SECONDS": 0.1}):
        service = local.Child(["keepgate", "serve", "--port", "0", "--worker"], settings, tmp_path / "log")
    with service:
        eventually(lambda: service.check_alive() or "joined as" in service.output())
        children(service.process)[0].kill()
        eventually(lambda: service.output().count("joined as") == 2)
        assert "the worker was killed by SIGKILL; restarting it" in service.output()
        (worker,) = children(service.process)
        service.kill()
    eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, 30)


def test_a_secret_in_a_librarys_error_is_masked(capsys, caplog, monkeypatch):
    # So that the level is put back afterwards.
    caplog.set_level("INFO", "keepgate_service")
    monkeypatch.setattr(logging.root, "handlers", [])
    configure_logs("info")
    error = OSError(f"redis://:hunter2@127.0.0.1:1/0 refused kg_{'A' * 43}\nand a second line")
    logging.getLogger("library").error("it failed", exc_info=error)
    (line,) = capsys.readouterr().err.splitlines()
    assert "redis://***@127.0.0.1:1/0 refused kg_***\n" in json.loads(line)["exception"]
