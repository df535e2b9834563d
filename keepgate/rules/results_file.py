"""`sheet judge`: the verdict that a file of numbers would get."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, NoReturn

from pydantic import BeforeValidator, StrictBool, StrictInt, ValidationError

from keepgate.errors import KeepgateError
from keepgate.rules.explain import Judgement, judge
from keepgate.rules.results import Metric, Results, RunResult, Scores, metric_value, pack_hits
from keepgate.sheet.arms import Setup
from keepgate.sheet.model import Draw, Frozen, Sheet
from keepgate.sheet.parse import Draft, parse_sheet
from keepgate.sheet.pin import resolved, sealed
from keepgate.sheet.problems import SheetError
from keepgate.sheet.reads import ROWS
from keepgate.wording import brief, nearest, printable

Numbers = dict[str, Any]
_USUAL_VOCABULARY = 4096
_SMALLEST_VOCABULARY = 256


class _Run(Frozen):
    arm: str
    seed: StrictInt
    model: str | None = None
    checkpoints: dict[Annotated[int, BeforeValidator(metric_value)], Numbers] = {}  # noqa: RUF012
    halted: StrictBool = False
    fault: str | None = None
    fresh: Numbers | None = None


class _File(Frozen):
    runs: list[_Run]
    baselines: dict[str, Numbers] = {}  # noqa: RUF012
    fresh_baselines: dict[str, Numbers] = {}  # noqa: RUF012
    rows: StrictInt | None = None
    fresh_rows: StrictInt | None = None
    subsets: dict[str, Any] = {}  # noqa: RUF012
    fresh_subsets: dict[str, Any] = {}  # noqa: RUF012


def judge_files(
    sheet_text: str | bytes,
    results_text: str | bytes,
    sheet_file: str = "sheet",
    results_file: str = "results",
) -> Judgement:
    draft = parse_sheet(sheet_text, sheet_file)
    try:
        results = _results(draft, _read(results_text))
    except KeepgateError as error:
        raise KeepgateError(printable(f"{results_file}: {error}")) from None
    return judge(_with_last_steps(draft, results), results)


def _refuse(message: str) -> NoReturn:
    raise KeepgateError(message)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        _refuse(f"the key `{brief(repeated)}` is given twice in one object; keep one")
    return found


def _read(text: str | bytes) -> _File:
    try:
        data = text.encode() if isinstance(text, str) else text
        return _File.model_validate(json.loads(data, parse_float=metric_value, object_pairs_hook=_unique))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        if first["type"] == "extra_forbidden":
            known = (_Run if len(first["loc"]) > 1 else _File).model_fields
            _refuse(f"{where}: unknown key; {nearest(str(first['loc'][-1]), known)}")
        if first["type"] == "missing" and len(first["loc"]) > 1:
            _refuse(f"{where}: this key is missing; each run needs `arm` and `seed`")
        if first["type"] == "int_type" and isinstance(first["input"], str):
            _refuse(f"{where}: this is text; write a whole number, with no quotes")
        _refuse(f'{where}: {first["msg"]}; results look like {{"baselines": {{…}}, "runs": […]}}')
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos :].partition("\n")[0].strip()
        _refuse(
            f"line {error.lineno}: this is not valid JSON at {f'`{brief(rest)}`' if rest else 'its end'} "
            f"({error.msg}); JSON has no comments, Markdown fences or comma after a last item"
            if error.doc.strip()
            else "this file is empty; write the results in it as JSON"
        )
    except (ValueError, RecursionError) as error:
        _refuse(f"this is not valid JSON in UTF-8: {error}")


class _Split:
    """The panel or the slice, as the file describes it."""

    def __init__(self, main: str, rows: int | None, subsets: Mapping[str, Any]) -> None:
        self.main = main
        self.rows = rows
        self._length: int | None = None
        self.subsets = {name: self._bits(marks, f"subset {brief(name)}") for name, marks in subsets.items()}

    def scores(self, numbers: Numbers, where: str) -> Scores:
        given = numbers.get("hits")
        by_metric = given if isinstance(given, dict) else {} if given is None else {self.main: given}
        hits = {name: self._bits(marks, f"{where}: `hits`") for name, marks in by_metric.items()}
        if self.main in hits and numbers.get(self.main) == int.from_bytes(hits[self.main]).bit_count():
            self.rows = self._length
        metrics: dict[str, Metric] = {}
        for subset, marks in self.subsets.items():
            chosen = int.from_bytes(marks)
            metrics[f"{ROWS}[{subset}]"] = chosen.bit_count()
            for name, right in hits.items():
                # Counted hits are the metric only if it is a count, and not a share.
                if numbers.get(name) == int.from_bytes(right).bit_count():
                    metrics[f"{name}[{subset}]"] = (chosen & int.from_bytes(right)).bit_count()
        for name, value in numbers.items():
            try:
                if name != "hits" and value is not None:
                    metrics[name] = metric_value(value)
            except KeepgateError as error:
                _refuse(f"{where}, {brief(name)}: {error}")
        return Scores(metrics, hits.pop(self.main, None), hits)

    def _bits(self, marks: Any, what: str) -> bytes:
        if not isinstance(marks, str) or not re.fullmatch("[01]*", marks):
            _refuse(f"{what} must be text with a 0 or 1 for each row")
        if self._length is None:
            self._length = len(marks) if self.rows is None else self.rows
        if len(marks) != self._length:
            _refuse(f"{what} has {len(marks):,} rows here and {self._length:,} elsewhere")
        return pack_hits(marks)


def _results(draft: Draft, file: _File) -> Results:
    panel = _Split(draft.terms.main, file.rows, file.subsets)
    fresh = _Split(draft.terms.main, file.fresh_rows, file.fresh_subsets)
    for name in (*file.baselines, *file.fresh_baselines):
        if name not in draft.baselines:
            _refuse(f"there is no baseline `{brief(name)}`; {nearest(name, draft.baselines)}")
    seeds = _seeds(draft, file)
    runs = {}
    for run in file.runs:
        who = f"{brief(run.arm)} on seed {run.seed}"
        if run.arm not in draft.arms:
            _refuse(f"the sheet has no arm `{brief(run.arm)}`; {nearest(run.arm, draft.arms)}")
        if (run.arm, run.seed) in runs:
            _refuse(f"{who} is listed twice; keep one")
        points = {step: panel.scores(found, f"{who}, step {step}") for step, found in run.checkpoints.items()}
        if points and not draft.arm(run.arm).counts_steps:
            points = {0: points[max(points)]}
        on_slice = None if run.fresh is None else fresh.scores(run.fresh, f"{who}, fresh")
        runs[run.arm, run.seed] = RunResult(
            run.arm, run.seed, points, run.model, run.halted, run.fault, on_slice
        )
    return Results(
        seeds,
        list(runs.values()),
        {name: panel.scores(found, name) for name, found in file.baselines.items()},
        {name: fresh.scores(found, f"{name}, fresh") for name, found in file.fresh_baselines.items()},
        rows=panel.rows,
        fresh_rows=fresh.rows,
        subsets=panel.subsets,
        fresh_subsets=fresh.subsets,
    )


def _seeds(draft: Draft, file: _File) -> list[int]:
    found = {run.seed for run in file.runs}
    if not isinstance(draft.seeds, Draw):
        if extra := found.difference(draft.seeds):
            _refuse(f"the sheet has no seed {min(extra)}; remove its runs, or add it to the sheet")
        return list(draft.seeds)
    if len(found) > draft.seeds.draw:
        _refuse(f"the runs have {len(found)} seeds, but the sheet draws {draft.seeds.draw}")
    # A drawn seed that no run reports is still owed, under any number that is free.
    unreported = sorted(set(range(draft.seeds.draw)) - found)
    return [*found, *unreported][: draft.seeds.draw]


def _on_some_dataset(draft: Draft) -> dict[str, Setup]:
    try:
        return resolved(draft, _USUAL_VOCABULARY, 2**62)
    except SheetError:
        return resolved(draft, _SMALLEST_VOCABULARY, 2**62)


def _with_last_steps(draft: Draft, results: Results) -> Sheet:
    """With no dataset, arms that leave `batches` to its default end where the furthest of them does."""
    setups = {arm.name: Setup(arm.trainer, arm.config) for arm in map(draft.arm, draft.arms)}
    open_ended = {name for name, setup in setups.items() if setup.config.get("batches", 0) is None}
    if open_ended:
        usual = {name: setup.config["batches"] for name, setup in _on_some_dataset(draft).items()}
        furthest: dict[int, int] = {}
        for run in results.runs:
            for step in run.checkpoints.keys() - {0, *draft.checkpoints} if run.arm in open_ended else ():
                furthest[usual[run.arm]] = max(step, furthest.get(usual[run.arm], 0))
        for name in open_ended:
            last_step = furthest.get(usual[name], usual[name])
            setups[name] = Setup(setups[name].trainer, {**setups[name].config, "batches": last_step})
    return sealed(draft, setups, "")
