#!/usr/bin/env python3
"""A command trainer in the standard library alone: a count table that backs off to shorter contexts.

Each step counts `batch_rows` training rows that the seed picks. docs/workers.md gives the file formats.
"""

import json
import random
import struct
from array import array
from collections import Counter, defaultdict
from pathlib import Path

Row = tuple[tuple[int, ...], int]
Table = dict[tuple[int, ...], Counter[int]]
Model = dict[tuple[int, ...], int]


class Split:
    def __init__(self, name: str) -> None:
        """A safetensors file is a length, a JSON header of that length, and the arrays."""
        content = Path(name).read_bytes()
        (length,) = struct.unpack_from("<Q", content)
        header, data = json.loads(content[8 : 8 + length]), content[8 + length :]
        self.tokens = array("H", data[slice(*header["tokens"]["data_offsets"])])
        is_target = data[slice(*header["is_target"]["data_offsets"])]
        self.targets = array("I", (place for place, flag in enumerate(is_target) if flag))

    def row(self, place: int, context: int) -> Row:
        first = place - 1
        while first > place - context and self.tokens[first] != 0:
            first -= 1
        return tuple(self.tokens[first:place]), self.tokens[place]


def likeliest(table: Table) -> Model:
    return {past: counts.most_common(1)[0][0] for past, counts in table.items()}


def report(step: int, best: Model, rows: list[Row]) -> None:
    marks = []
    for past, target in rows:
        known = (best[past[cut:]] for cut in range(len(past) + 1) if past[cut:] in best)
        marks.append("1" if next(known, None) == target else "0")
    metrics = {"top1": marks.count("1"), "contexts": len(best)}
    print(json.dumps({"step": step, "metrics": metrics, "hits": "".join(marks)}), flush=True)


def main() -> None:
    run, config = (json.loads(Path(name).read_text()) for name in ("run.json", "config.json"))
    panel = Split("panel.safetensors")
    rows = [panel.row(place, config["context"]) for place in panel.targets]
    if run["task"] == "score":
        saved = json.loads(Path("model").read_text())
        report(config["batches"], {tuple(past): target for past, target in saved}, rows)
        return
    training = Split("training.safetensors")
    chance = random.Random(run["seed"])
    table: Table = defaultdict(Counter)
    print(f"counting contexts of up to {config['context']} tokens")
    for step in range(config["batches"] + 1):
        if step in run["steps"]:
            report(step, likeliest(table), rows)
        if step < config["batches"]:
            for place in chance.choices(training.targets, k=config["batch_rows"]):
                past, target = training.row(place, config["context"])
                for cut in range(len(past) + 1):
                    table[past[cut:]][target] += 1
    Path("outputs/model.json").write_text(json.dumps(sorted(likeliest(table).items())))


if __name__ == "__main__":
    main()
