"""For training code that a worker runs: `run = current()`.

This file needs only the standard library, and the worker supplies it, so nothing has to be installed.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

# Every program that is trained or scored waits for these imports.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HANDED_OVER = "keepgate-copy-"
"""Begins the name of a file that the worker removes once it has read it."""


class Run:
    """The files and settings of one run. docs/lab-code.md says what each holds."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.info: dict[str, Any] = json.loads((folder / "run.json").read_bytes())
        self.config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
        self.seed: int = self.info["seed"]
        self.outputs = folder / "outputs"
        """The folder in which training leaves its model, and prediction finds it."""
        table = folder / "training.parquet"
        self.training = table if table.exists() else folder / "training.safetensors"
        self.inputs = folder / "inputs.parquet"
        self.predictions = folder / "predictions.parquet"
        self.start = self._if_there("start")
        """The earlier model that this arm starts from."""
        self.snapshot = self._if_there("snapshot")
        """What an earlier attempt saved at the step `info["resume_step"]`."""
        self.weights = folder / "weights"
        """The folder of pretrained weights that the sheet names."""

    def _if_there(self, name: str) -> Path | None:
        return self.folder / name if (self.folder / name).exists() else None

    def log(self, step: Any, metrics: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Report metrics at a step: `log(10, loss=loss)`, or `log(10, {"val/loss": loss})`.

        A value may be a NumPy or torch scalar.
        """
        given = {**(metrics or {}), **named}
        self._report(step, metrics={k: v.item() if hasattr(v, "item") else v for k, v in given.items()})

    def log_hits(self, step: Any, hits: Iterable[Any]) -> None:
        """For a registered command: whether each row of the panel was predicted rightly."""
        self._report(step, hits="".join("1" if hit else "0" for hit in hits))

    def log_model(self, step: Any, path: str | Path) -> None:
        """Store this file as the model at a checkpoint. Call it before that step's `log`, or just after."""
        self._report(step, model=self._hand_over(path))

    def log_snapshot(self, step: Any, path: str | Path) -> None:
        """Store this file as the state from which a later attempt can go on."""
        self._report(step, snapshot=self._hand_over(path))

    def _hand_over(self, path: str | Path) -> str:
        """The worker gets a copy, so the file may lie anywhere, and be rewritten at once."""
        name = HANDED_OVER + os.urandom(8).hex()
        import shutil

        shutil.copyfile(path, self.folder / name)
        return name

    def turns(self) -> Iterator[list[int | None]]:
        """For `predict` on text: each lane's next token, or None. Call `answer` once for each turn."""
        for line in sys.stdin:
            yield json.loads(line)["tokens"]

    def answer(self, predictions: Any) -> None:
        """For each lane: a token, a list or array of every token's mass, or a mapping of some to theirs."""
        if isinstance(predictions, list):
            predictions = [
                {int(token): mass for token, mass in each.items()} if isinstance(each, Mapping) else each
                for each in predictions
            ]
        _write({"predictions": predictions})

    def _report(self, step: Any, **fields: Any) -> None:
        _write({"step": step, **fields})


def _write(fields: Mapping[str, Any]) -> None:
    # One write, so that the lines of several processes cannot cut into each other.
    sys.stdout.write(json.dumps(fields, default=_plain) + "\n")
    sys.stdout.flush()


def _plain(value: Any) -> Any:
    """NumPy's and torch's scalars and arrays."""
    return value.tolist() if hasattr(value, "tolist") else float(value)


def current() -> Run:
    """The run that this process was started for."""
    if not (folder := os.environ.get("KEEPGATE_RUN")):
        raise RuntimeError("KEEPGATE_RUN is not set: start this program with `keepgate try SHEET`")
    return Run(Path(folder))
