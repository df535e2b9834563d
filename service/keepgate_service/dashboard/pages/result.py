"""A sheet's result: its verdict with the working shown, or as much of that as there is so far."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Response
from sqlalchemy import func, select

from keepgate.display import FAULTY_CONTROL
from keepgate.ledger import Kind
from keepgate.rules.by_seed import FEW_SEEDS, Result
from keepgate.rules.explain import judge
from keepgate.sheet.model import Sheet
from keepgate.structs import as_json
from keepgate_service.context import Db
from keepgate_service.dashboard import curves, rulings
from keepgate_service.dashboard.arm_order import rank_arms
from keepgate_service.dashboard.cell_maps import CellMap, latest_map
from keepgate_service.dashboard.events import event
from keepgate_service.dashboard.forests import forests
from keepgate_service.dashboard.formats import naturally
from keepgate_service.dashboard.pages.inbox import progress_of
from keepgate_service.dashboard.pages.sheet import offers
from keepgate_service.dashboard.visits import Visiting
from keepgate_service.models import Run, StagedSheet
from keepgate_service.paging import Paging
from keepgate_service.runs import verdicts
from keepgate_service.sheets.schemas import SheetView
from keepgate_service.states import Status
from keepgate_service.store.sheets import definition_of, find_sheet
from keepgate_service.views.ledger import find_entries
from keepgate_service.views.metrics import metrics_in_order, metrics_read
from keepgate_service.views.run_lists import RunFilter, list_runs
from keepgate_service.views.sheets import sheet_view
from keepgate_service.web import NameInPath, Reader

router = APIRouter()

# What one page shows of a sheet that may have 4,096 runs of 1,000 checkpoints.
MOST_ARMS = 128
MOST_RUNS = 32
MANY_SEEDS = 128
MOST_MAPS = 8
CONTROLS_DRAWN = 2
# Judging takes time in proportion to the runs, and a live page asks again every two seconds.
MOST_JUDGED_LIVE = 128


def _with_controls(definition: Sheet, judged: list[str]) -> list[str]:
    """Some controls are always drawn."""
    controls = naturally(definition.arms.keys() - set(judged))
    room = curves.MOST_LINES - min(len(controls), CONTROLS_DRAWN)
    return [*judged[:room], *controls, *judged[room:]]


def _rules(db: Db, row: StagedSheet, sheet: SheetView, definition: Sheet) -> list[Result]:
    if sheet.judgement:
        return list(sheet.judgement["rules"])
    if not sheet.runs or definition.run_count > MOST_JUDGED_LIVE:
        return []
    return [as_json(rule) for rule in judge(definition, verdicts.results_of(db, row)).rules]


def _lines(db: Db, definition: Sheet, arms: Sequence[str]) -> list[curves.Line]:
    of_sheet, drawn = Run.sheet == definition.name, len(arms) * definition.seed_count
    return [
        curves.read_line(db, arm, definition.arm(arm), of_sheet & (Run.arm == arm), drawn) for arm in arms
    ]


def _stopping(db: Db, name: str) -> int:
    """A run that the owner has stopped goes on until its worker hears of it."""
    told = select(func.count()).where(Run.sheet == name, Run.status == Status.RUNNING, Run.stopped_by_owner)
    return db.scalar(told) or 0


def _cell_maps(db: Db, name: str, arms: Sequence[str]) -> list[tuple[Run, CellMap]]:
    """Of each arm's first few seeds."""
    seeds = (
        select(Run.seed).filter_by(sheet=name, arm=arms[0]).order_by(Run.seed).limit(MOST_MAPS // len(arms))
    )
    of_seeds = select(Run).where(Run.sheet == name, Run.arm.in_(arms), Run.seed.in_(seeds.correlate(None)))
    runs = sorted(db.scalars(of_seeds), key=lambda run: (arms.index(run.arm), run.seed))
    return [(run, found) for run in runs if (found := latest_map(db, run.id))]


@router.get("/sheets/{name}/result")
def result_page(
    caller: Reader, visit: Visiting, name: NameInPath, arm: Annotated[list[str] | None, Query()] = None
) -> Response:
    """What was found, with the working. `arm` picks the arms to draw."""
    with visit.service.read() as db:
        row = find_sheet(db, name)
        sheet, definition = sheet_view(db, row), definition_of(db, row)
        ranked, best = rank_arms(db, definition, sheet.judgement)
        ordered = _with_controls(definition, ranked)
        shown = ([each for each in ordered if each in (arm or ())] or ordered)[: curves.MOST_LINES]
        rules = _rules(db, row, sheet, definition)
        most_seeds = MANY_SEEDS if len(shown) == 1 and arm else FEW_SEEDS
        bars = rulings.bar_marks(definition, rules, sheet.fitness, shown)
        order = metrics_in_order(definition, shown)
        read = [name for each in shown for name in metrics_read(definition, each)]
        runs = list_runs(db, RunFilter(sheet=name, limit=MOST_RUNS)).items
        ids = select(Run.arm, Run.seed, Run.id).where(Run.sheet == name, Run.arm.in_(shown))
        notes = [
            event(entry)
            for kind in (Kind.STOPPED, Kind.CORRECTION)
            for entry in find_entries(db, Paging(order="oldest"), name, kind)[0]
        ]
        arms = list(dict.fromkeys([*ordered[:MOST_ARMS], *shown]))
        return visit.page(
            "result.html",
            sheet=sheet,
            definition=definition,
            offers=offers(db, caller, row),
            progress=progress_of(db, [name]).get(name, 0),
            arms=arms,
            best=best,
            forests=forests(sheet.judgement, arms, definition.names.main("")),
            faulty_words=FAULTY_CONTROL,
            next_arms=ordered[ordered.index(shown[-1]) + 1 :][: curves.MOST_LINES],
            colours={each: place for place, each in enumerate(shown)},
            tables=rulings.rule_tables(rules, shown, most_seeds),
            most_seeds=most_seeds,
            charts=curves.charts(
                _lines(db, definition, shown), order, bars + curves.baseline_marks(db, definition), read
            ),
            maps=_cell_maps(db, name, shown),
            stopping=_stopping(db, name),
            runs=runs,
            columns=curves.in_order((metric for run in runs for metric in run.metrics), order)[:5],
            run_ids={(arm, seed): number for arm, seed, number in db.execute(ids)},
            notes=notes,
        )
