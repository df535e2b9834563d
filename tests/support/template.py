"""Labs that are made once in a run, for tests to copy."""

import json
import shutil
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from keepgate_service import bootstrap
from keepgate_service.members.manage import admit
from keepgate_service.settings import Settings
from tests.support.run_folder import once_per_run

PASSPHRASE = "a throwaway passphrase"


def found(settings, roles):
    """Make a lab whose further members have these roles, and give its secrets."""
    made = bootstrap.init(settings, PASSPHRASE)
    tokens = {"owner": made["token"], "local-worker": bootstrap.local_worker(settings)["token"]}
    with closing(bootstrap.Service(settings)) as service, service.write() as db:
        tokens |= {name: admit(db, "owner", name, role).token for name, role in roles.items()}
    return made | {"tokens": tokens}


@dataclass(frozen=True)
class Template:
    """On the PostgreSQL `server`, or else on SQLite."""

    name: str
    server: object = None
    home: Path | None = None
    database: str | None = None
    secrets: dict | None = None

    @classmethod
    def with_members(cls, roles, server=None):
        blank = cls("-".join([*roles, server.folder.name if server else "sqlite"]), server)

        def make(home):
            lab = replace(blank, home=home, database=server and server.new_database())
            return replace(lab, secrets=found(lab.settings, roles))

        return blank._once(make)

    def after(self, name, change):
        """The template that `change(lab)` makes of a copy of this one."""

        def make(home):
            change(lab := self.copy(home))
            return lab

        return replace(self, name=f"{self.name}-{name}")._once(make)

    def _once(self, make):
        def fill(folder):
            lab = make(folder / "home")
            (folder / "facts").write_text(json.dumps({"database": lab.database, "secrets": lab.secrets}))

        folder = once_per_run(self.name, fill)
        return replace(self, home=folder / "home", **json.loads((folder / "facts").read_text()))

    @property
    def settings(self):
        return Settings(home=self.home, database_url=self.server and self.server.url(self.database))

    def copy(self, home):
        shutil.copytree(self.home, home, copy_function=shutil.copy)
        return replace(self, home=home, database=self.server and self.server.new_database(self.database))
