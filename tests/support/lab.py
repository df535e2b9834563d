"""A throwaway lab of real service and worker processes, on either database and either broker."""

from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import sqlalchemy

from keepgate import local
from keepgate.client import Client
from keepgate_service import bootstrap
from keepgate_service.settings import load_settings
from tests.support import forking
from tests.support.small import sample_text
from tests.support.template import PASSPHRASE, Template, found
from tests.support.waiting import WAIT_SECONDS, eventually

LINES = 2000
MEMBERS = {"lab-a": "lab", "reviewer": "lab"}
ANSWERS = {"measures": "top-1", "computable": "yes", "reachable": "yes", "timely": "yes"}
# Constants for a test that leaves a run training while it waits for the worker to tell or hear something.
ALERT = {
    "keepgate_workers.pod.BUSY_BEAT_SECONDS": 0.1,
    "keepgate_workers.adapters.builtin.STRIDE_SECONDS": 0.05,
}


class Lab:
    """Entering starts the service; workers start when asked for.

    `settings` are the service's, in lower case and without KEEPGATE_: `Lab(folder, lease_seconds=2)`.
    `owner`, `author` and `reviewer` are clients, and `tokens` has every member's token by name.
    """

    def __init__(self, folder, database_url=None, broker_url=None, **settings):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.broker_url = broker_url
        given = {"database_url": database_url, "broker_url": broker_url, **settings}
        self.settings = {key: value for key, value in given.items() if value is not None}
        self.port = local.free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.passphrase = PASSPHRASE
        self.service = None
        self.workers = []
        self._clients = []

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.service_settings = load_settings(home=self.home, **self.settings)
        made = self._set_up()
        self.owner_key, self.recovery_code = made["owner_key"], made["recovery_code"]
        self.tokens = made["tokens"]
        try:
            self.start_service()
            self.owner, self.author, self.reviewer = map(self.client, ("owner", "lab-a", "reviewer"))
        except BaseException:
            self.__exit__()
            raise
        return self

    def _set_up(self):
        return found(self.service_settings, MEMBERS)

    def __exit__(self, *_):
        for child in filter(None, [*self.workers, self.service]):
            child.kill()
        for client in self._clients:
            client.close()

    def start_service(self):
        """Also after `lab.service.kill()` or `.stop()`: it comes back at the same address."""
        self.service = local.start_service(
            self.home, self.port, _variables(self.settings), self.folder / "service.log"
        )

    def start_worker(self, member="local-worker", *, wait=True, constants=(), **settings):
        """`settings` are the worker's, spelled as the service's are. Returns its `keepgate.local.Child`.

        `constants` replace those of its modules, by dotted name.
        """
        number = len(self.workers) + 1
        defaults = {"devices": "host", "pod_name": f"pod-{number}", "broker_url": self.broker_url}
        log = self.folder / f"worker-{number}.log"
        with forking.constants(constants):
            worker = local.start_worker(
                self.home, self.url, self.tokens[member], self.owner_key, _variables(defaults | settings), log
            )
        self.workers.append(worker)
        if wait:
            self.eventually(lambda: worker.check_alive() or "joined as" in worker.output())
        return worker

    def stop_workers(self):
        for worker in self.workers:
            worker.stop()

    def client(self, member):
        self._clients.append(Client(self.url, self.tokens[member]))
        return self._clients[-1]

    def add_member(self, name, role):
        passphrase = self.passphrase if role in ("worker", "owner") else None
        self.tokens[name] = self.owner.add_member(name, role, passphrase)["token"]
        return self.client(name)

    def environment(self, member):
        """The variables with which the command line acts as this member."""
        return _variables({"url": self.url, "token": self.tokens[member], "home": self.home})

    def database(self):
        """An engine that goes behind the service's back."""
        url = self.settings.get("database_url") or f"sqlite:///{self.home / 'keepgate.sqlite'}"
        return sqlalchemy.create_engine(
            url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sqlalchemy.NullPool
        )

    def add_dataset(self, name="text", text=None, vocabulary=400, rows=500):
        path = self.folder / f"{name}.txt"
        path.write_text(text or sample_text())
        return self.author.add_dataset(name, path, vocabulary=vocabulary, rows=rows)

    def plant_dataset(self):
        """As `add_dataset()`, but built in this process."""
        _plant_dataset(self.service_settings)

    def make_fit(self, text):
        """Stage and review a sheet, and give its name."""
        return self._reviewed(text)["name"]

    def _reviewed(self, text):
        staged = self.author.stage(text)
        return self.reviewer.review(staged["name"], "FIT", digest=staged["digest"], **ANSWERS)

    def release(self, name):
        return self.owner.release(name, self.owner.sheet(name)["phrase"], self.passphrase)

    def launch(self, text):
        """Stage, review and release a sheet, and give its name."""
        sheet = self._reviewed(text)
        return self.owner.release(sheet["name"], sheet["phrase"], self.passphrase)["name"]

    def decided(self, name, seconds=WAIT_SECONDS):
        # Asking the service again and again would cost more than most sheets' training does.
        state = sqlalchemy.text("SELECT state FROM sheets WHERE name = :name").bindparams(name=name)
        with self.database().connect() as db:
            self.eventually(lambda: db.scalar(state) == "decided", seconds)
        return self.owner.sheet(name)

    def decide(self, text):
        """The whole path; gives the decided sheet."""
        return self.decided(self.launch(text))

    def runs(self, name):
        """Each run in full, by (arm, seed)."""
        return {(run["arm"], run["seed"]): self.owner.run(run["id"]) for run in self.owner.runs(name)}

    def eventually(self, look, seconds=WAIT_SECONDS):
        return eventually(look, seconds, self.logs)

    def logs(self):
        paths = sorted(self.folder.glob("*.log"))
        return "\n".join(f"--- {path.name}\n{path.read_text(errors='replace')[-3000:]}" for path in paths)


class StockedLab(Lab):
    """A lab on SQLite that has the dataset `text`. It starts as a copy of one that is made once."""

    def _set_up(self):
        stocked = Template.with_members(MEMBERS).after("text", lambda lab: _plant_dataset(lab.settings))
        return stocked.copy(self.home).secrets


def _plant_dataset(settings):
    # Here, so that the benchmarks do not load PyArrow.
    from tests.service.datasets.corpus import add

    with closing(bootstrap.Service(settings)) as service:
        files = {"text.txt": sample_text(LINES)}
        add(SimpleNamespace(service=service), "text", files, vocabulary=400, rows=500)


def _variables(settings):
    return {f"KEEPGATE_{key.upper()}": str(value) for key, value in settings.items() if value is not None}
