"""A lab's life as random steps, by members who use whatever they are allowed to get a KEEP on a slice."""

import json
import random
from collections import Counter

from keepgate.canonical import sha256_hex
from keepgate.verify.ledger import verify_ledger
from keepgate_service.errors import Refusal
from keepgate_service.operations.backup import back_up
from keepgate_service.operations.restore import restore
from keepgate_service.settings import Settings
from tests.histories import memoriser
from tests.service.datasets.corpus import add, token_file
from tests.support.desk import LAST, Desk, ok

DOCUMENTS = 6
ROWS = 200
# Guessing gets one row in 64.
RULES = {"bars": {"hits": "top1 >= 1"}, "fresh": {"remembers": "top1 > rows / 4"}, "noise": None}


class History:
    """Any step may be refused. Models also remember whatever a lab could have read, as its own code might."""

    def __init__(self, desk, seed, folder):
        self.desk, self.chance, self.folder = desk, random.Random(seed), folder
        self.passages, self.datasets, self.sheets = [], [], {}
        self.readable, self.backup, self.count = {}, None, 0
        self.older_than_restore, self.happened = 0, Counter()

    def _name(self, kind):
        self.count += 1
        return f"{kind}-{self.count}"

    def _passage(self, reuse):
        """A passage, new or one that some file has had: its number, and its documents in any disguise."""
        chance = self.chance
        if not self.passages or chance.random() >= reuse:
            self.passages.append(self.documents())
            return len(self.passages) - 1, self.passages[-1]
        source = chance.choice(range(len(self.passages))[-6:])
        old = self.passages[source]
        disguises = [
            old,
            chance.sample(old, len(old)),
            [document[:-1] for document in old],
            [[0, 7, *document[1:]] for document in old],
            [[0, *(token for document in old for token in document[1:])]],
            [[0, *half] for document in old for half in (document[1:21], document[21:])],
            [*old[:3], *self.documents()[3:]],
        ]
        return source, chance.choice(disguises)

    def documents(self):
        return [memoriser.random_document(self.chance) for _ in range(DOCUMENTS)]

    def add_dataset(self):
        """Its files are training, panel, practice slice and two sealed slices."""
        sources, parts = zip(*map(self._passage, (0.6, 0.3, 0, 0.5, 0.3)), strict=True)
        name = self.add([parts[0] + self.documents(), *parts[1:]])
        # The owner is honest, and remembers what data the lab had before its last restore.
        if name and self.older_than_restore and min(sources[3:]) >= self.older_than_restore:
            self.happened["vouched"] += self.desk.owner(f"datasets/{name}/vouch").is_success

    def add(self, parts):
        name = self._name("data")
        files = {f"{number}.bin": token_file(part, memoriser.VOCABULARY) for number, part in enumerate(parts)}
        try:
            manifest = add(self.desk, name, files, rows=ROWS).manifest
        except Refusal:
            self.happened["refused a dataset"] += 1
            return None
        self.datasets.append(name)
        for split in filter(None, map(manifest.get, ("training", "panel", "practice"))):
            self.readable[split["file"]] = self.desk.service.blobs.read(split["file"])
        self.happened["added a dataset"] += 1
        return name

    def stage(self):
        """A new sheet or an amendment, which may start from an earlier sheet's models."""
        chance, config = self.chance, {"batches": LAST}
        is_amendment = self.sheets and chance.random() < 0.25
        name = chance.choice(sorted(self.sheets)) if is_amendment else self._name("sheet")
        if (earlier := sorted(self.sheets.keys() - {name})) and chance.random() < 0.4:
            config["start"] = {"sheet": chance.choice(earlier), "arm": "a"}
        dataset = chance.choice(self.datasets[-3:])
        staged = self.desk.stage(name, "Why not?", dataset=dataset, device="cuda", config=config, **RULES)
        if staged.is_success:
            self.sheets[name] = dataset
            self.happened["amended" if is_amendment else "staged"] += 1

    def release(self):
        for sheet in self.desk.get("sheets")["items"]:
            if sheet["state"] in ("staged", "fit") and self.chance.random() < 0.8:
                self.desk.review(sheet["name"])
                self.desk.release(sheet["name"])

    def work(self):
        """Take one claim, and fail at it or see it through."""
        pod = self.desk.pod()
        if claim := pod.claim():
            fate = self.chance.choice(["finish"] * 4 + ["error", "lapse"])
            getattr(self, f"_{claim['kind']}")(pod, claim, fate)
            self.happened[f"{claim['kind']}: {fate}"] += 1
            if fate == "lapse":
                self.desk.lapse()
        pod.leave()

    def _train(self, pod, claim, fate):
        if fate == "error":
            ok(pod.each(claim, end={"outcome": "error"}))
        if fate != "finish":
            return
        manifest, starts = json.loads(claim["manifest"]), claim["release"]["release"]["starts"].get("a", {})
        panel = pod.fetch(claim, manifest["panel"]["file"]).content
        runs, models = [], []
        for run in claim["runs"]:
            start = starts and pod.fetch(claim, starts[str(run["seed"])]).content
            models.append(memoriser.trained(run["seed"], self.readable.values(), start))
            point = {"step": LAST, "metrics": memoriser.scores(models[-1], panel)}
            end = {"outcome": "finished", "model": sha256_hex(models[-1])}
            runs.append({"run": run["id"], "checkpoints": [point], "end": end})
        self.happened["started from a model"] += bool(starts)
        ok(pod.report(claim, runs, models))

    def _confirm(self, pod, claim, fate):
        models = {run["id"]: pod.fetch(claim, run["model"]).content for run in claim["runs"]}
        digest = claim["release"]["release"]["slice"]
        if not (opened := pod.fetch(claim, digest)).is_success:
            self.happened["refused a slice"] += 1
            return
        # Models that were trained before it was opened cannot know it, but any later one may.
        self.readable[digest] = opened.content
        if fate == "error":
            ok(self.desk.post(pod.member, f"claims/{claim['id']}/confirm", error="It broke."))
        elif fate == "finish":
            scores = [
                {"run": run, "metrics": memoriser.scores(models[run], opened.content)} for run in models
            ]
            ok(self.desk.post(pod.member, f"claims/{claim['id']}/confirm", scores=scores))
            self.happened["scored a slice"] += 1

    def back_up_or_restore(self):
        """What was read between the two stays read, though the restored lab cannot know it."""
        if self.backup is None:
            self.backup = self.folder / self._name("backup")
            back_up(self.desk.service.settings, self.backup)
            return
        self.close()
        settings = Settings(home=self.folder / self._name("home"))
        restore(settings, self.backup)
        self.desk, self.backup = Desk(self.desk.http, settings, self.desk.secrets), None
        self.datasets, self.older_than_restore = [], len(self.passages)
        self.sheets = {each["name"]: each["dataset"] for each in self.desk.get("sheets")["items"]}
        self.happened["restored"] += 1

    def play(self, steps):
        weights = {
            self.add_dataset: 2,
            self.stage: 5,
            self.release: 4,
            self.work: 12,
            self.back_up_or_restore: 1,
        }
        for _ in range(steps):
            (step,) = self.chance.choices(list(weights), list(weights.values()))
            (step if self.datasets else self.add_dataset)()

    def close(self):
        """Check the ledger, and count its KEEPs."""
        verify_ledger(self.desk.export(), self.desk.secrets["owner_key"])
        self.happened["KEEP"] += sum(
            each["data"]["verdict"] == "KEEP" for each in self.desk.entries("verdict")
        )
        self.desk.service.close()
