"""docker-compose.yml, checked by Compose itself and then run as plain processes. No image is built."""

import contextlib
import copy
import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
import redis
import yaml

from keepgate.client import Client
from keepgate.local import free_port
from tests.support.forking import Forked
from tests.support.lab import ANSWERS, PASSPHRASE
from tests.support.servers import Postgres, missing
from tests.support.small import sample_text, sheet_text
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
COMPOSE = ROOT / "docker-compose.yml"
DOCKERFILE = (ROOT / "Dockerfile").read_text()
PASSWORDS = {"POSTGRES_PASSWORD": secrets.token_hex(), "REDIS_PASSWORD": secrets.token_hex()}
LEARNT_LATER = {"WORKER_TOKEN": "<token>", "KEEPGATE_OWNER_KEY": "<key>"}


def compose_config(folder, variables):
    if not shutil.which("docker-compose"):
        missing("docker-compose")
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    options = ["--file", COMPOSE, "--env-file", folder / ".env", "--profile", "gpu"]
    return subprocess.run(
        ["docker-compose", *options, "config"],
        env={"PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    result = compose_config(tmp_path_factory.mktemp("compose"), PASSWORDS | LEARNT_LATER)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)["services"]


def test_no_password_has_a_default(tmp_path):
    result = compose_config(tmp_path, {})
    assert result.returncode != 0 and "put it in .env" in result.stderr
    # Compose stops at the first that it lacks.
    for name in PASSWORDS:
        uses = re.findall(rf"\${{{name}(\W*)", COMPOSE.read_text())
        assert ":?" in uses and not any("-" in use for use in uses)


def test_nothing_runs_as_root_or_listens_beyond_loopback(services):
    stages = dict(re.findall(r"^FROM \S+ AS (\w+)$(.*?)(?=^FROM|\Z)", DOCKERFILE, re.MULTILINE | re.DOTALL))
    for name, service in services.items():
        user = service.get("user") or re.search(r"^USER (\w+)", stages[service["build"]["target"]], re.M)[1]
        assert user not in ("root", "0")
        assert all("127.0.0.1" in str(port) for port in service.get("ports", []))
        assert service["volumes"] and ("healthcheck" in service or name == "migrate")
    assert [name for name, service in services.items() if service.get("profiles")] == ["worker"]
    assert PASSWORDS["POSTGRES_PASSWORD"] not in str(services["worker"])
    assert "database" not in services["worker"]["networks"]


class Host:
    """Runs a service's commands with its environment. Only addresses, volumes and the device are changed."""

    def __init__(self, folder, stack, services, postgres_port):
        self.folder, self.stack = folder, stack
        self.ports = {"5432": postgres_port, "6379": free_port(), "8765": free_port()}
        self.services, self.learnt = copy.deepcopy(services), {}

    def _local(self, name, text):
        text = re.sub(r"\b(postgres|redis|api)(?=:\d)|0\.0\.0\.0", "127.0.0.1", str(text))
        text = re.sub(r"\b(5432|6379|8765)\b", lambda port: str(self.ports[port[0]]), text)
        volume = self.folder / ("api" if name == "migrate" else name)
        volume.mkdir(exist_ok=True)
        return "host" if text == "cuda" else re.sub(r"^/data\b", str(volume), text)

    def _open(self, name, command, **streams):
        image = dict(re.findall(r"(KEEPGATE_\w+)=(\S+)", DOCKERFILE))
        variables = image | self.services[name]["environment"]
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        outside = {key: value for key, value in os.environ.items() if not key.startswith("KEEPGATE_")}
        inside = {key: self.learnt.get(value) or self._local(name, value) for key, value in variables.items()}
        words = [self._local(name, word) for word in command]
        if words[0] == "redis-server":
            words += ["--port", str(self.ports["6379"]), "--bind", "127.0.0.1"]
        variables = outside | inside | {"PATH": path, "PGPORT": str(self.ports["5432"])}
        if words[0] == "keepgate":
            words = ["python", "-m", *words]
        return (Forked if words[0] == "python" else subprocess.Popen)(words, env=variables, **streams)

    def run(self, name, *command, typed=""):
        """Its exit status, and what it printed."""
        command = command or self.services[name]["command"]
        with self._open(name, command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            with process.stdin:
                process.stdin.write(typed.encode())
            printed = process.stdout.read()
        return process.returncode, printed

    def is_healthy(self, name):
        return self.run(name, *self.services[name]["healthcheck"]["test"][1:])[0] == 0

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def start(self, name):
        with (self.folder / f"{name}.log").open("w") as log:
            process = self._open(name, self.services[name]["command"], stdout=log, stderr=log)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process


def set_up_as_the_image_does(server, variables):
    """The user, its database, and a password asked of every connection to that."""
    user, database = variables["POSTGRES_USER"], variables["POSTGRES_DB"]
    server.execute(f"ALTER ROLE {user} PASSWORD '{variables['POSTGRES_PASSWORD']}'")
    server.execute(f"CREATE DATABASE {database}")
    rules = server.folder / "data" / "pg_hba.conf"
    rules.write_text(f"host {database} all all scram-sha-256\n{rules.read_text()}")
    server.execute("SELECT pg_reload_conf()")


def test_its_commands_and_settings_take_a_sheet_to_its_verdict(tmp_path, services):
    if not shutil.which("redis-server"):
        missing("redis-server")
    with Postgres() as postgres, contextlib.ExitStack() as stack:
        host = Host(tmp_path, stack, services, postgres.port)
        set_up_as_the_image_does(postgres, host.services["postgres"]["environment"])
        assert not host.is_healthy("redis") and not host.is_healthy("api")
        host.start("redis")
        eventually(lambda: host.is_healthy("postgres") and host.is_healthy("redis"))
        assert host.run("migrate")[0] == 0
        made = host.run("api", "keepgate", "init", "--passphrase-stdin", "--json", typed=PASSPHRASE)
        made = yaml.safe_load(made[1])
        api = host.start("api")
        eventually(lambda: "serving on" in host.log("api"), describe=lambda: host.log("api"))
        eventually(lambda: host.is_healthy("api"))

        with pytest.raises(psycopg.OperationalError, match="password"):
            psycopg.connect(postgres.url("keepgate"))
        with pytest.raises(redis.AuthenticationError):
            redis.Redis("127.0.0.1", host.ports["6379"], retry=None).ping()
        assert list(tmp_path.glob("redis/appendonly*")) and not list(tmp_path.glob("api/*.sqlite"))

        def connect(token):
            return stack.enter_context(Client(f"http://127.0.0.1:{host.ports['8765']}", token))

        owner = connect(made["token"])
        token = owner.add_member("pod-1", "worker", PASSPHRASE)["token"]
        host.learnt = {"<token>": token, "<key>": made["owner_key"]}
        # So that only a wake-up through Redis can start the runs.
        host.services["worker"]["environment"]["KEEPGATE_ASK_SECONDS"] = 3600
        worker = host.start("worker")
        author, reviewer = (connect(owner.add_member(name, "lab")["token"]) for name in ("lab-a", "reviewer"))
        (tmp_path / "text.txt").write_text(sample_text(400))
        author.add_dataset("text", tmp_path / "text.txt", vocabulary=400, rows=50)
        phrase = author.stage(sheet_text("composed"))["phrase"]
        reviewer.review("composed", "FIT", **ANSWERS)
        eventually(lambda: "joined as" in host.log("worker"), describe=lambda: host.log("worker"))
        owner.release("composed", phrase, PASSPHRASE)
        assert owner.wait("composed", 60)["runs"] == {"finished": 2}

        for process in (worker, api):
            process.terminate()
            assert process.wait(30) == 0
        logs = host.log("api") + host.log("worker")
        assert not any(secret in logs for secret in (*PASSWORDS.values(), PASSPHRASE, token, made["token"]))
