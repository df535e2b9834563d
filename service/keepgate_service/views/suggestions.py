"""A mistyped filter is an error with a suggestion: an empty list would read as "nothing like it has run"."""

from collections.abc import Iterable
from typing import Any, NoReturn

from fastapi.exceptions import RequestValidationError
from sqlalchemy import Select, bindparam, select

from keepgate.wording import brief, nearest
from keepgate_service.context import Db
from keepgate_service.models import ArmSetting, Dataset, Member, Run, RunScore, StagedSheet
from keepgate_service.store.arm_settings import LONGEST_SETTING, has_key
from keepgate_service.store.missing import MOST_SUGGESTED
from keepgate_service.store.scores import metric_text

_LATEST_SHEETS = select(StagedSheet.name).order_by(StagedSheet.id.desc())
_A_SCORE = select(RunScore.run).where(RunScore.metric == bindparam("metric")).limit(1)
# For each filter: the column that holds its names, and the rows to take suggestions from.
_NAMES: dict[str, tuple[Any, Select[Any]]] = {
    "sheet": (StagedSheet.name, _LATEST_SHEETS),
    "dataset": (Dataset.name, select(Dataset.name).order_by(Dataset.id.desc())),
    "lab": (Member.name, select(Member.name).where(Member.role == "lab")),
    "arm": (ArmSetting.arm, select(Run.arm).order_by(Run.id.desc())),
}


def refuse(key: str, noun: str, name: str, known: Iterable[str]) -> NoReturn:
    names = sorted(set(known))
    advice = nearest(name, names) if names else "there are none yet"
    _reject(key, f"there is no {noun} called `{brief(name)}`; {advice}")


def _reject(key: str, message: str) -> NoReturn:
    raise RequestValidationError([{"loc": ("query", key), "type": "unknown_name", "msg": message}])


def check_names(db: Db, parameter: str = "", /, **names: str | None) -> None:
    """Each keyword is `sheet`, `dataset`, `lab` or `arm`, and is the `parameter`'s name by default."""
    for key, name in names.items():
        column, latest = _NAMES[key]
        if name and db.scalar(select(column).where(column == name).limit(1)) is None:
            refuse(parameter or key, key, name, db.scalars(latest.limit(MOST_SUGGESTED)))


def is_setting(db: Db, name: str) -> bool:
    return db.scalar(select(ArmSetting.sheet).where(has_key(ArmSetting, name)).limit(1)) is not None


def is_scored(db: Db, name: str) -> bool:
    """Whether a decided sheet has this metric, which an index tells at once."""
    return db.ask(_A_SCORE, metric=name).first() is not None


def is_metric(db: Db, name: str) -> bool:
    reporting = select(Run.id).where(metric_text(name).is_not(None)).order_by(Run.id.desc()).limit(1)
    return is_scored(db, name) or db.scalar(reporting) is not None


def check_setting(db: Db, key: str, name: str) -> None:
    """`key` is the parameter that gave the setting's name."""
    if not is_setting(db, name):
        latest = select(ArmSetting.setting).where(
            ArmSetting.sheet.in_(_LATEST_SHEETS.limit(MOST_SUGGESTED // 10))
        )
        refuse(key, "setting", name, (each.partition("=")[0] for each in db.scalars(latest.distinct())))


def check_filter(db: Db, lab: str | None, dataset: str | None, settings: Iterable[str]) -> None:
    """What sheets and runs can both be found by."""
    check_names(db, lab=lab, dataset=dataset)
    for setting in settings:
        name, equals, _ = setting.partition("=")
        if len(setting) > LONGEST_SETTING:
            limit = f"only settings of up to {LONGEST_SETTING} characters, with the name, can be searched"
            _reject("setting", f"this `{brief(name)}` is too long: {limit}; filter by another, or by arm")
        check_setting(db, "setting", name)
        if not equals:
            _reject("setting", f"give a value too, as in `{brief(name)}=VALUE`")


def check_metric(db: Db, key: str, name: str) -> None:
    """`key` is the parameter that gave the metric's name."""
    if not is_metric(db, name):
        latest = db.scalars(select(Run.metrics).order_by(Run.id.desc()).limit(MOST_SUGGESTED))
        if known := {each for metrics in latest for each in metrics}:
            refuse(key, "reported metric", name, known)
