"""`sheet judge`: the verdict that a file of numbers would get."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, NoReturn

from pydantic import BeforeValidator, StrictBool, StrictInt, ValidationError

from keepgate.canonical import sha256_hex
from keepgate.errors import KeepgateError
from keepgate.rows.split import Column, Columns, SplitRows, as_marks, marked
from keepgate.rules.explain import Judgement, judge
from keepgate.rules.results import Metric, Pairings, Results, RunResult, Scores, as_control, metric_value
from keepgate.rules.row_reader import RowReader, subsets_read
from keepgate.sheet.arms import Setup
from keepgate.sheet.datasets import CLASSES, NUMBERS, TEXT
from keepgate.sheet.facts import Frozen
from keepgate.sheet.links import sheets_beside
from keepgate.sheet.model import Sheet
from keepgate.sheet.parse import Draft, parse_sheet
from keepgate.sheet.parts import Draw, SeedsFrom, paired_seeds
from keepgate.sheet.pin import resolved, stored_sheet
from keepgate.sheet.problems import SheetError
from keepgate.wording import brief, nearest, printable

Numbers = dict[str, Any]
_BY_ROW = ("hits", "by_row")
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
    units: list[StrictInt | str] | None = None
    fresh_units: list[StrictInt | str] | None = None
    subsets: dict[str, Any] = {}  # noqa: RUF012
    fresh_subsets: dict[str, Any] = {}  # noqa: RUF012


def judge_files(
    sheet_text: str | bytes,
    results_text: str | bytes,
    sheet_file: str = "sheet",
    results_file: str = "results",
) -> Judgement:
    draft = parse_sheet(sheet_text, sheet_file, sheets_beside(sheet_file))
    try:
        file = _read(results_text)
        draft = _for_kind_of_data(draft, file)
        results = _results(draft, file)
    except KeepgateError as error:
        raise KeepgateError(printable(f"{results_file}: {error}")) from None
    if not isinstance(draft.seeds, Draw):
        draft = draft.model_copy(update={"seeds": tuple(results.seeds)})
    return judge(_with_last_steps(draft, results), results)


def _for_kind_of_data(draft: Draft, file: _File) -> Draft:
    """A lab's code has its dataset's main metric, and here only the results show which that is."""
    reported = {name for run in file.runs for numbers in run.checkpoints.values() for name in numbers}
    main = next((terms.main for terms in (TEXT, CLASSES, NUMBERS) if terms.main in reported), None)
    if draft.kind != "lab_code" or main is None:
        return draft
    return draft.on(draft.terms.model_copy(update={"main": main}))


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

    def __init__(
        self, draft: Draft, rows: int | None, units: list[Any] | None, subsets: Mapping[str, Any]
    ) -> None:
        self.hits_of, self.wanted = draft.terms.main, subsets_read(draft)
        self.rows = self._length = rows
        self._files: dict[str, Columns] = {}
        self._subsets = {name: self._marks(marks, f"subset {brief(name)}") for name, marks in subsets.items()}
        numbered = {name: place for place, name in enumerate(dict.fromkeys(units or ()))}
        self._units = None if units is None else self._column([numbered[name] for name in units], "`units`")
        self.reader = RowReader(self._described, self._files.__getitem__, self.hits_of)

    def _described(self) -> SplitRows:
        return SplitRows(self._length or 0, self._units, self._subsets)

    def scores(self, numbers: Numbers, where: str) -> Scores:
        columns: dict[str, Column] = {}
        for key in _BY_ROW:
            given = numbers.get(key)
            by_metric = given if isinstance(given, dict) else {} if given is None else {self.hits_of: given}
            columns |= {name: self._column(values, f"{where}: `{key}`") for name, values in by_metric.items()}
        metrics: dict[str, Metric] = {}
        for name, value in numbers.items():
            try:
                if name not in _BY_ROW and value is not None:
                    metrics[name] = metric_value(value)
            except KeepgateError as error:
                _refuse(f"{where}, {brief(name)}: {error}")
        if self.hits_of in columns and metrics.get(self.hits_of) == sum(columns[self.hits_of]):
            self.rows = self._length
        digest = sha256_hex(repr(sorted(columns.items())).encode()) if columns else None
        if digest:
            self._files[digest] = columns
        on_subsets = self.reader.on_subsets(Scores(metrics, digest), self.wanted) if self._subsets else {}
        return Scores(on_subsets | metrics, digest)

    def _marks(self, given: Any, what: str) -> Column:
        return as_marks(self._column(given, what)) or _refuse(f"{what} must have a 0 or 1 for each row")

    def _column(self, given: Any, what: str) -> Column:
        column: Column
        if isinstance(given, str) and re.fullmatch("[01]+", given):
            column = marked(given)
        elif isinstance(given, list) and given and all(isinstance(value, int) for value in given):
            column = [int(value) for value in given]
        elif isinstance(given, list) and given and all(_is_finite(value) for value in given):
            column = [float(value) for value in given]
        else:
            _refuse(f"{what} must be text with a 0 or 1 for each row, or a list with a number for each")
        self._length = self._length or len(column)
        if len(column) != self._length:
            _refuse(f"{what} has {len(column):,} rows here and {self._length:,} elsewhere")
        return column


def _is_finite(value: object) -> bool:
    try:
        return isinstance(value, int | str) and math.isfinite(float(value))
    except (ValueError, OverflowError):
        return False


def _results(draft: Draft, file: _File) -> Results:
    panel = _Split(draft, file.rows, file.units, file.subsets)
    fresh = _Split(draft, file.fresh_rows, file.fresh_units, file.fresh_subsets)
    for name in (*file.baselines, *file.fresh_baselines):
        if name not in draft.baselines:
            _refuse(f"there is no baseline `{brief(name)}`; {nearest(name, draft.baselines)}")
    seeds = _seeds(draft, file)
    runs = {}
    for run in file.runs:
        who = f"{brief(run.arm)} on seed {run.seed}"
        if run.arm not in draft.arms and run.arm not in draft.earlier:
            _refuse(
                f"the sheet has no arm `{brief(run.arm)}`; {nearest(run.arm, [*draft.arms, *draft.earlier])}"
            )
        if (run.arm, run.seed) in runs:
            _refuse(f"{who} is listed twice; keep one")
        points = {step: panel.scores(found, f"{who}, step {step}") for step, found in run.checkpoints.items()}
        if points and run.arm in draft.arms and not draft.arm(run.arm).counts_steps:
            points = {0: points[max(points)]}
        on_slice = None if run.fresh is None else fresh.scores(run.fresh, f"{who}, fresh")
        runs[run.arm, run.seed] = RunResult(
            run.arm, run.seed, points, run.model, run.halted, run.fault, on_slice
        )
    judged = [run for run in runs.values() if run.arm in draft.arms]
    for name in draft.earlier:
        pairs = paired_seeds(seeds, [seed for arm, seed in runs if arm == name])
        judged += [as_control(runs[name, theirs], name, seed) for seed, theirs in pairs.items()]
    return Results(
        seeds,
        judged,
        {name: panel.scores(found, name) for name, found in file.baselines.items()},
        {name: fresh.scores(found, f"{name}, fresh") for name, found in file.fresh_baselines.items()},
        rows=panel.rows,
        fresh_rows=fresh.rows,
        pairings=Pairings(reader=panel.reader),
        fresh_pairings=Pairings(reader=fresh.reader),
    )


def _seeds(draft: Draft, file: _File) -> list[int]:
    found = {run.seed for run in file.runs if run.arm not in draft.earlier}
    if isinstance(draft.seeds, SeedsFrom) or draft.source().at("seeds").blank:
        return sorted(found) or _refuse("it has no run, and the sheet lists no seeds; add the runs")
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
    return stored_sheet(draft, setups, "")
