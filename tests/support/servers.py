"""Real PostgreSQL, Redis, nginx and S3 processes, each on a free loopback port with a folder of its own."""

import contextlib
import functools
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path
from unittest import mock

import pytest

from keepgate.local import free_port
from tests.support.run_folder import RUN_FOLDER, once_per_run

SEAWEED_PARTS = ("master", "volume", "filer", "s3", "admin")
SEAWEED_GRPC_OFFSET = 10_000


def missing(what):
    """Skip for want of a program, unless this is a run in which nothing may be skipped."""
    if os.environ.get("KEEPGATE_TEST_REQUIRE") == "1":
        pytest.fail(f"{what} is not installed, and KEEPGATE_TEST_REQUIRE=1")
    pytest.skip(f"{what} is not installed")


class Server:
    """Use as a context manager. After `kill()`, `start()` brings it back on the same port and files."""

    user = None
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.port = free_port()
        # Not under pytest's folder, which another user may not enter.
        self.folder = Path(tempfile.mkdtemp(prefix="keepgate-test-"))
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.send_signal(self.stop_signal)
        self.process.wait()
        shutil.rmtree(self.folder)

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, user=self.user, stdout=output, stderr=output
            )
        deadline = time.monotonic() + 60
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text()}")
            time.sleep(0.02)

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()


class Redis(Server):
    """Keeps nothing on disk, so a restart empties it."""

    def __init__(self):
        if not shutil.which("redis-server"):
            missing("redis-server")
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return ["redis-server", "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]

    def client(self):
        import redis

        return redis.Redis.from_url(self.url, retry=None)

    def answers(self):
        import redis

        try:
            with self.client() as client:
                return client.ping()
        except redis.ConnectionError:
            return False


class Postgres(Server):
    stop_signal = signal.SIGQUIT

    def __init__(self, durable=False):
        folders = [*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]]
        initdb = shutil.which("initdb", path=os.pathsep.join(folders))
        if not initdb:
            missing("PostgreSQL")
        super().__init__()
        self.program = Path(initdb).with_name("postgres")
        self.durable = durable
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            self.user = "nobody"
            shutil.chown(self.folder, self.user)
        self.initdb = initdb
        if RUN_FOLDER in os.environ:
            # A copy takes a tenth of the time.
            first = once_per_run("postgres", self._make_small_cluster)
            subprocess.run(["cp", "-a", first / "data", self.folder], check=True)
        else:
            self._make_cluster()

    def _make_cluster(self, *options):
        options += ("--username=keepgate", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        command = [self.initdb, *options, "data"]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def _make_small_cluster(self, folder):
        self._make_cluster("--wal-segsize=1")
        # Unlike shutil's, this keeps the files' owner when it crosses to another file system.
        subprocess.run(["mv", self.folder / "data", folder], check=True)
        # Shared memory of the usual type would stay in /dev/shm after a kill.
        settings = "shared_buffers=16MB\nautovacuum=off\ndynamic_shared_memory_type=mmap\n"
        (folder / "data/postgresql.auto.conf").write_text(settings)

    def command(self):
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [self.program, "-D", "data", *options, *([] if self.durable else ["-F"])]

    def url(self, database):
        return f"postgresql://keepgate@127.0.0.1:{self.port}/{database}"

    def answers(self):
        import psycopg

        try:
            self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def set_read_only(self, is_read_only):
        """For every session, open or new."""
        import psycopg

        wanted = "on" if is_read_only else "off"
        self.execute(f"ALTER SYSTEM SET default_transaction_read_only = {wanted}")
        self.execute("SELECT pg_reload_conf()")
        while True:
            with psycopg.connect(self.url("postgres")) as connection:
                if connection.execute("SHOW default_transaction_read_only").fetchone() == (wanted,):
                    return

    def new_database(self, template="template1"):
        """The name of a new database, empty unless it copies another."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
        return name

    def drop_database(self, name):
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def kill(self):
        """As a crash would: no process of the server gets to write anything more."""
        import psutil

        family = []
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            family = psutil.Process(self.process.pid).children()
        for child in family:
            child.kill()
        super().kill()
        while any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in family):
            time.sleep(0.01)


class Nginx(Server):
    """A reverse proxy to a port, with nginx's default limits. It may strip a prefix, and end TLS."""

    def __init__(self, upstream, prefix="", certificate=None):
        self.program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self.program:
            missing("nginx")
        super().__init__()
        self.upstream, self.prefix, self.certificate = upstream, prefix, certificate
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}{prefix}"
        self.rule = None
        """If set before a start, a directive that takes the place of `proxy_pass`."""

    def command(self):
        temporary = "".join(
            f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        rule = self.rule or f"proxy_pass http://127.0.0.1:{self.upstream}{'/' if self.prefix else ''}"
        tls = f" ssl; ssl_certificate {self.certificate}; ssl_certificate_key {self.certificate}"
        listen = f"listen 127.0.0.1:{self.port}{tls if self.certificate else ''}"
        server = f"server {{ {listen}; location {self.prefix}/ {{ {rule}; }} }}"
        (self.folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid pid; error_log stderr; events {}"
            f"http {{ access_log access.log; {temporary} {server} }}"
        )
        return [self.program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]


def _free_ports_apart(distance):
    while True:
        higher = free_port()
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", higher - distance)):
            return higher - distance, higher


class S3(Server):
    """SeaweedFS, with the bucket `lab`, which only the holder of `environment`'s key may use."""

    stop_signal = signal.SIGKILL

    def __init__(self):
        self.program = shutil.which("weed", path=f"{os.environ['PATH']}:/opt/seaweedfs/bin")
        if not self.program:
            missing("SeaweedFS")
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self.ports = {f"{part}.port{kind}": free_port() for part in SEAWEED_PARTS for kind in ("", ".grpc")}
        # Its own workers call this port whatever they are told, so no other program may have it.
        self.ports["admin.port"], self.ports["admin.port.grpc"] = _free_ports_apart(SEAWEED_GRPC_OFFSET)
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "keepgate",
            "AWS_SECRET_ACCESS_KEY": "a-throwaway-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def __exit__(self, *_):
        super().__exit__()
        # No option moves these.
        for part in SEAWEED_PARTS:
            Path(f"/tmp/seaweedfs-{part}-grpc-{self.ports[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)

    def command(self):
        key = {"accessKey": "keepgate", "secretKey": self.environment["AWS_SECRET_ACCESS_KEY"]}
        identity = {"name": "lab", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = self.ports | {
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            "s3.config": "s3.json",
            "dir": ".",
        }
        options |= {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false"}
        options |= {"webdav": "false", "admin.ui": "false", "master.electionTimeout": "500ms"}
        options |= {"filer.localSocket": self.folder / "filer", "s3.localSocket": self.folder / "s3"}
        return [
            self.program,
            "-logtostderr",
            "mini",
            *(f"-{name}={value}" for name, value in options.items()),
        ]

    def answers(self):
        from botocore.exceptions import BotoCoreError, ClientError

        if not super().answers():
            return False
        with contextlib.suppress(BotoCoreError, ClientError):
            with contextlib.suppress(ClientError):
                self._client.create_bucket(Bucket="lab")
            return self._client.put_object(Bucket="lab", Key="ready", Body=b"ready")
        return False

    @functools.cached_property
    def _client(self):
        import boto3
        from botocore.config import Config

        with mock.patch.dict(os.environ, self.environment):
            return boto3.session.Session().client("s3", config=Config(retries={"max_attempts": 0}))


class PgBouncer(Server):
    """In front of a PostgreSQL server, handing out a connection for each transaction."""

    def __init__(self, postgres):
        self.program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self.program:
            missing("PgBouncer")
        super().__init__()
        self.postgres, self.user = postgres, postgres.user
        self.folder.chmod(0o755)

    def command(self):
        (self.folder / "bouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.postgres.port} user=keepgate\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\n"
        )
        return [self.program, "bouncer.ini"]
