"""A lab of real processes, and the ways to hurt it. Each fault is a context: it lasts until that is left."""

import contextlib
import signal
import sqlite3
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from unittest import mock
from urllib.parse import urlsplit

from keepgate import broker
from keepgate.errors import KeepgateError
from tests.faults.disk import Disk
from tests.support.lab import Lab
from tests.support.proxy import Proxy
from tests.support.servers import Nginx, Postgres, Redis

LEASE_SECONDS = 2
MEMBERS = ("pod-a", "pod-b")


@contextlib.contextmanager
def _unless_locked():
    """A paused worker may hold the embedded broker's file, which then takes no message from anyone."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if "database is locked" not in str(error):
            raise


class Rig:
    """`production` is PostgreSQL, Redis and nginx; otherwise both database and broker are SQLite files."""

    def __init__(self, folder, production, chance, disk_size, **worker_settings):
        self.folder, self.production, self.chance = folder, production, chance
        self._disk_size = disk_size
        self._worker_settings = {"ask_seconds": 1, "snapshot_seconds": 0.3, **worker_settings}
        self.workers, self.pod_names = {}, {}
        self.harmed = defaultdict(list)
        """By pod, the spans of time in which it may rightly have lost an attempt."""
        self.disk_was_full = []
        """Spans of time."""
        self.answered = []
        """Each request of a worker that the service answered, as (path, request, status, reply)."""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.disk = stack.enter_context(Disk(self._disk_size))
            self.postgres = self.redis = self.nginx = database_url = None
            if self.production:
                with mock.patch("tempfile.tempdir", str(self.disk.path)):
                    self.postgres = stack.enter_context(Postgres(durable=True))
                self.redis = stack.enter_context(Redis())
                database_url = self.postgres.url(self.postgres.new_database())
            settings = {"lease_seconds": LEASE_SECONDS, "sweep_seconds": 0.3, "max_pods": 16}
            self.lab = lab = Lab(self.folder, database_url, self.redis and self.redis.url, **settings)
            # The logs stay where there is room for them.
            lab.home = self.disk.path / "home"
            stack.enter_context(lab)
            self.proxy = stack.enter_context(
                Proxy(lab.port, witness=lambda *seen: self.answered.append(seen))
            )
            if self.production:
                self.nginx = stack.enter_context(Nginx(urlsplit(self.proxy.url).port))
            self.celery = broker.celery_app(lab.broker_url or broker.embedded_url(lab.home))
            for member in MEMBERS:
                lab.add_member(member, "worker")
                self._start_worker(member)
            lab.add_dataset()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *details):
        self._stack.__exit__(*details)

    def _start_worker(self, member):
        name = self.pod_names[member] = f"pod-{len(self.lab.workers) + 1}"
        url = (self.nginx or self.proxy).url
        self.workers[member] = self.lab.start_worker(
            member, wait=False, url=url, pod_name=name, **self._worker_settings
        )

    def check_alive(self):
        """Nothing may die but by the harness's hand."""
        for child in (self.lab.service, *self.workers.values()):
            child.check_alive()

    def _busy_member(self):
        with contextlib.suppress(KeepgateError):
            if busy := sorted(pod["member"] for pod in self.lab.owner.pods()["items"] if pod["busy"]):
                return self.chance.choice(busy)
        return self.chance.choice(MEMBERS)

    @contextlib.contextmanager
    def _harming(self, *members):
        began, pods = datetime.now(UTC), [self.pod_names[member] for member in members]
        yield
        for pod in pods:
            self.harmed[pod].append((began, datetime.now(UTC) + timedelta(seconds=LEASE_SECONDS)))

    @contextlib.contextmanager
    def kill_worker(self):
        member = self._busy_member()
        with self._harming(member):
            self.workers[member].kill()
            yield
        self._start_worker(member)

    @contextlib.contextmanager
    def pause_worker(self):
        member = self._busy_member()
        process = self.workers[member].process
        with self._harming(member):
            process.send_signal(signal.SIGSTOP)
            yield
            process.send_signal(signal.SIGCONT)

    @contextlib.contextmanager
    def _fates(self, *fates):
        self.proxy.fate = lambda method, path: self.chance.choice(fates)
        yield
        self.proxy.fate = lambda method, path: "pass"

    @contextlib.contextmanager
    def drop_requests(self):
        with self._harming(*MEMBERS), self._fates("drop_request", "drop_reply", "pass", "pass"):
            yield

    @contextlib.contextmanager
    def misroute_requests(self):
        """nginx answers in the service's place, as it does while a site is being moved."""

        def restart(rule):
            self.nginx.kill()
            self.nginx.rule = rule
            self.nginx.start()

        with self._harming(*MEMBERS):
            restart(f"return {self.chance.choice([404, 404, 403, 409, 413, 503])}")
            yield
            restart(None)

    def repeat_requests(self):
        return self._fates("repeat")

    @contextlib.contextmanager
    def repeat_messages(self):
        with _unless_locked():
            for _ in range(10):
                broker.publish(self.celery, "host")
        yield

    @contextlib.contextmanager
    def drop_messages(self):
        def purge():
            with _unless_locked(), self.celery.connection_for_write() as connection:
                connection.default_channel.queue_purge(broker.queue_name("host"))

        purge()
        yield
        purge()

    @contextlib.contextmanager
    def kill_api(self):
        self.lab.service.kill()
        yield
        self.lab.start_service()

    @contextlib.contextmanager
    def kill_redis(self):
        self.redis.kill()
        yield
        self.redis.start()

    @contextlib.contextmanager
    def kill_postgres(self):
        self.postgres.kill()
        yield
        self.postgres.start()

    @contextlib.contextmanager
    def make_postgres_read_only(self):
        """As after a failover to a standby."""
        self.postgres.set_read_only(True)
        yield
        self.postgres.set_read_only(False)

    @contextlib.contextmanager
    def fill_disk(self):
        began = datetime.now(UTC)
        with self.disk.full(self.lab.service.process):
            yield
        self.disk_was_full.append((began, datetime.now(UTC)))
        # PostgreSQL gives up when it cannot write its log. Whatever runs it would start it again.
        if self.postgres and not self.postgres.answers():
            self.postgres.kill()
            self.postgres.start()

    def faults(self):
        """Groups from each of which one may strike at a time. They begin in this order and end in reverse."""
        servers = (
            [[self.kill_redis], [self.kill_postgres, self.make_postgres_read_only]] if self.production else []
        )
        proxies = [self.misroute_requests] if self.production else []
        return [
            [self.kill_worker, self.pause_worker],
            [self.drop_requests, self.repeat_requests, *proxies],
            [self.drop_messages, self.repeat_messages],
            [self.kill_api],
            *servers,
            [self.fill_disk],
        ]
