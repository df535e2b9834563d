"""Replays a conformance file through the shipped kernels: `python -m keepgate_kernels.conformance FILE`."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

import click

try:
    import numpy as np
except ImportError:
    raise SystemExit("Error: this needs NumPy; install it with: pip install 'keepgate[kernels]'") from None

from keepgate_kernels.device import Device, DeviceError, open_device
from keepgate_kernels.discrete.step import step
from keepgate_kernels.evaluation import explain
from keepgate_kernels.model import Model, unpack_codes
from keepgate_kernels.model_settings import ModelConfig
from keepgate_kernels.rows import Corpus
from keepgate_kernels.source import Array
from keepgate_kernels.starts import sixteen

Case = dict[str, Any]
SHOWN = 5


def mismatches(device: Device, case: Case) -> list[str]:
    return [
        f"{what}: expected {expected}, got {found}"
        for what, expected, found in _comparisons(device, case)
        if expected != found
    ]


def describe_rows(device: Device, model: Model, rows: Corpus) -> list[Case]:
    """Each row's result, as a conformance file's `evaluate` gives it."""
    scores, details = explain(device, model, rows)
    codes = model.tables["codes"][rows.tokens[rows.positions]].astype(int)
    queries = _hex(unpack_codes(scores["query"], model.config.blocks))
    described = []
    for score, detail, query, target in zip(scores, details, queries, codes, strict=True):
        cells = detail["cells"][: detail["cell_count"]].tolist()
        described.append(
            {
                "query": query,
                "cells": cells,
                "top8": [token for token in detail["ranking"].tolist() if token >= 0],
                "T": int(score["token_hinge"]),
                "A": int(score["address_hinge"]),
                "R": int(score["rank_hinge"]),
                "token_rivals": int(score["candidates"]) - int(score["admitted"]),
                "address_rivals": len(cells) - cells.count(16 * target[0] + target[-1]),
                "loss": int(score["loss"]),
            }
        )
    return described


def _comparisons(device: Device, case: Case) -> Iterator[tuple[str, Any, Any]]:
    model = _model(case, case)
    rows = Corpus.of_rows(case["rows"], case["targets"], case["vocabulary"])

    def number(kind: str, index: int) -> int:
        return index if kind == "vector" else model.tables["codes"].size + index

    if "start_seed" in case:
        yield "start", case["codes"], _hex(sixteen(case["vocabulary"], case["blocks"], case["start_seed"]))
    for row, (expected, found) in enumerate(
        zip(case["evaluate"], describe_rows(device, model, rows), strict=True)
    ):
        yield f"row {row}", expected, found
    for proposal in case["proposals"]:
        which = {"kind": proposal["kind"], "index": proposal["index"]}
        made = step(device, model, rows, number(**which))
        outcome = {"refused": True} if made.refused else {"losses": made.losses, "chosen": made.move}
        yield "proposal", proposal, which | outcome

    trajectory, moves, moved = case["trajectory"], [], model
    for coordinate in trajectory["coordinates"]:
        made = step(device, moved, rows, number(*coordinate))
        moved = made.model
        moves.append(made.move)
    yield "trajectory's moves", trajectory["chosen"], moves
    for name, table in _model(case, trajectory).tables.items():
        yield f"trajectory's {name}", table.tolist(), moved.tables[name].tolist()
    for name in {"frames", "gates"} - moved.tables.keys():
        yield f"trajectory's unused {name}", trajectory[name], case[name]


def _model(case: Case, state: Case) -> Model:
    read = case["read"]
    config = ModelConfig(
        **{key: case[key] for key in ("blocks", "context", "kept_cells", "objective")},
        read=read["kind"],
        flock_kept=read.get("kept", 8),
        sweeps=read.get("sweeps", 1),
    )
    model = Model.of_codes(config, np.array([[int(digit, 16) for digit in code] for code in state["codes"]]))
    return model.with_read_values(np.array(state["frames" if config.read == "route" else "gates"], np.int8))


def _hex(codes: Array) -> list[str]:
    return ["".join(f"{root:x}" for root in code) for code in codes.tolist()]


@click.command()
@click.argument("file", type=click.File(encoding="utf-8-sig"))
@click.option("--device", "kind", type=click.Choice(["cuda", "host"]), default="cuda", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def main(file: TextIO, kind: str, as_json: bool) -> None:
    """Exit 0 only if every value of every case in FILE matches."""
    cases, failed = 0, {}
    for number, line in enumerate(file, 1):
        if not line.strip():
            continue
        cases += 1
        try:
            case = json.loads(line)
            if wrong := mismatches(open_device(kind), case):
                failed[f"line {number} ({case['name']})"] = wrong
        except DeviceError as error:
            raise click.ClickException(str(error)) from error
        except (LookupError, TypeError, ValueError) as error:
            raise click.ClickException(f"line {number} is not a conformance case: {error!r}") from error
    if as_json:
        click.echo(
            json.dumps({"device": kind, "cases": cases, "matched": cases - len(failed), "failed": failed})
        )
    else:
        for where, wrong in failed.items():
            click.echo(
                "\n  ".join([f"{where}: {len(wrong)} values differ", *(w[:300] for w in wrong[:SHOWN])])
            )
        click.echo(f"{cases - len(failed)} of {cases} cases match on {kind}")
    raise SystemExit(1 if failed or not cases else 0)


if __name__ == "__main__":
    main()
