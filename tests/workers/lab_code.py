"""A lab's folder, pinned and run through the adapter."""

import io
import tempfile
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from keepgate.labcode.archive import write_archive
from keepgate.labcode.lock import lock_folder
from keepgate.sheet.datasets import CLASSES, DatasetFacts
from keepgate.sheet.parse import parse_sheet
from keepgate.sheet.parts import CodePins
from keepgate.sheet.pin import pin
from keepgate_workers.adapters.lab_code import LabCodeAdapter
from keepgate_workers.sandbox.limits import Limits
from keepgate_workers.task import Task
from tests.labcode.folders import write
from tests.support.small import sheet_text

SAVE = 'echo weights > "$KEEPGATE_RUN/outputs/model"'
PREDICT = 'printf "prediction\\ncat\\ndog\\ncat\\ncat\\n" > "$KEEPGATE_RUN/predictions.csv"'


def parquet(**columns):
    content = io.BytesIO()
    pq.write_table(pa.table(columns), content)
    return content.getvalue()


class Bench:
    """Runs a folder's scripts through the adapter, on four rows of a table or of text."""

    def __init__(self, paper, sandbox, folder):
        self.paper, self.folder = paper, folder
        self.adapter = LabCodeAdapter(sandbox, Limits(), answer_seconds=20)
        self.facts = DatasetFacts("0" * 64, 16, 7, 4, {})
        self.bar, self.control = "top1 > 0", "unigram"

    def use_table(self):
        def split(*labels):
            file = self.paper.add(parquet(x=["a", "b", "c", "sealed words"], y=list(labels)))
            return {"file": file, "rows": 4, "baselines": "0" * 64}

        self.paper.manifest |= {"kind": "table", "suffix": ".parquet", "vocabulary": None, "label": "y"}
        self.paper.manifest |= {"task": "classify", "classes": ["cat", "dog"]}
        self.paper.manifest |= {"panel": split("cat", "dog", "dog", "cat"), "sealed": [split(*["dog"] * 4)]}
        self.paper.manifest["training"]["file"] = split(*["cat"] * 4)["file"]
        self.facts = replace(self.facts, terms=CLASSES)
        self.bar, self.control = "accuracy > 0.5", "majority"
        return self

    def order(self, files, trainer=None, lock=None, **changes):
        place = Path(tempfile.mkdtemp(dir=self.folder))
        self.code = write(place / "mylab", {"train.sh": SAVE, "predict.sh": PREDICT} | files)
        for program in self.code.glob("bin/*"):
            program.chmod(0o755)
        write_archive(self.code, place / "code.tar")
        python, locked = lock_folder(self.code, [])
        weights = {"base": self.paper.add(b"pretrained")}
        trainer = {"code": ".", "train": "sh train.sh", "predict": "sh predict.sh"} | (trainer or {})
        keys = {"config": None, "bars": {"b": self.bar}, "controls": [self.control]} | changes
        pins = CodePins(
            archive=self.paper.add((place / "code.tar").read_bytes()),
            lock=self.paper.add((lock or locked).encode()) if lock or locked else None,
            python=python,
            weights=weights,
        )
        draft = parse_sheet(sheet_text("lab", trainer=trainer | {"weights": weights}, **keys))
        order = self.paper.order(pin(draft, self.facts, pins), place)
        self.task = Task(1, 7, list(order.sheet.arm("a").steps))
        self.task.arm = order.sheet.arm("a")
        self.last_order = order
        return order

    def train(self, files, **changes):
        order = self.order(files, **changes)
        self.updates = [update for batch in self.adapter.train(order, [self.task]) for update in batch]
        return self.updates[-1]
