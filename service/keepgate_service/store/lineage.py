"""Whether other sheets can give what a sheet asks: a parent, a verdict, seeds, models and controls."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

from sqlalchemy import exists, select

from keepgate.rules.for_later_sheets import label_of, possible_verdicts
from keepgate.rules.row_reader import subsets_read
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import RULE_GROUPS, After, SeedsFrom
from keepgate.sheet.scope import Complaint
from keepgate.sheet.syntax import PAIRED
from keepgate.wording import nearest
from keepgate_service.context import Db
from keepgate_service.errors import Invalid
from keepgate_service.models import Run, StagedSheet
from keepgate_service.states import SheetState, Status
from keepgate_service.store.ancestry import trained_on_held_out
from keepgate_service.store.datasets import manifest_for
from keepgate_service.store.inherited import decision_of, known_seeds, models_of, seed_chain, unfit_control
from keepgate_service.store.sheets import definition_named, find_revision, find_sheet, sheet_named

Key = tuple[str, ...]
Check = Callable[[Sheet], Complaint | None]
"""Is given the earlier sheet."""

_OTHER_AFTER = "wait for something else, or remove `after`"


def check(db: Db, definition: Sheet) -> None:
    """Under the writer lock, and again at release, since the other sheets may have been amended by then."""
    lines = [
        f"{definition.name}: {'.'.join(key)}: {'; '.join(said)}"
        for key, said in _link_problems(db, definition)
    ]
    if lines:
        raise Invalid("\n".join(lines), "lineage")


def problems(db: Db, definition: Sheet) -> list[tuple[Key, Complaint]]:
    """At staging. Later on it is the gate that holds a sheet whose `after` was decided otherwise."""
    found = list(_link_problems(db, definition))
    if not found and definition.after and (complaint := _decided_otherwise(db, definition.after)):
        return [(("after", "sheet"), complaint)]
    return found


def _link_problems(db: Db, definition: Sheet) -> Iterator[tuple[Key, Complaint]]:
    for key, name, own_check in _links(db, definition):
        earlier = sheet_named(db, name)
        if earlier is None or name == definition.name:
            yield key, (f"there is no other sheet called {name}", "stage that one first")
        elif (_needs if own_check else _descends_from)(db, name, definition.name):
            yield key, (f"{name} itself follows {definition.name}", "name a sheet that comes before it")
        elif not own_check:
            continue
        elif earlier.state == SheetState.WITHDRAWN:
            yield key, (f"{name} was withdrawn", "name a sheet that has run, or will")
        elif earlier.rehearsal and not definition.rehearsal:
            yield key, (f"{name} is a rehearsal", "only another rehearsal can rest on one")
        elif complaint := own_check(definition_named(db, name)):
            yield key, complaint


def _links(db: Db, definition: Sheet) -> Iterator[tuple[Key, str, Check | None]]:
    if definition.parent:
        yield ("parent",), definition.parent, None
    if after := definition.after:
        yield ("after", "sheet"), after.sheet, partial(_after_problem, db, after)
    if isinstance(seeds := definition.seeds, SeedsFrom):
        yield ("seeds", "from"), seeds.sheet, partial(_seeds_problem, db, seeds)
    for name, control in definition.earlier.items():
        yield ("controls",), control.sheet, partial(_control_problem, db, definition, name)
    alike = set()
    for arm in map(definition.arm, definition.arms):
        shared = tuple(str(arm.config.get(key)) for key in definition.facts(arm.name).start_shares)
        if arm.start and (arm.start, arm.trainer, shared) not in alike:
            alike.add((arm.start, arm.trainer, shared))
            yield (
                ("arms", arm.name, "start"),
                arm.start.sheet,
                partial(_start_problem, db, definition, arm.name),
            )


def _descends_from(db: Db, name: str, ancestor: str) -> bool:
    chain = select(StagedSheet.parent.label("name")).where(StagedSheet.name == name).cte(recursive=True)
    chain = chain.union(select(StagedSheet.parent).join(chain, StagedSheet.name == chain.c.name))
    return bool(db.scalar(select(exists().where(chain.c.name == ancestor))))


def _needs(db: Db, name: str, other: str) -> bool:
    """Whether the sheet waits for the other, directly or through further sheets."""
    waiting = [name] if sheet_named(db, other) else []
    for each in waiting:
        if each == other:
            return True
        if not find_sheet(db, each).verdict:
            waiting += definition_named(db, each).builds_on.difference(waiting)
    return False


def _after_problem(db: Db, after: After, earlier: Sheet) -> Complaint | None:
    """Why what `after` waits for can never come true."""
    labels = [outcome.label for outcome in earlier.outcomes]
    if after.outcome and after.outcome not in labels:
        return f"{earlier.name} has no outcome {after.outcome}", nearest(after.outcome, labels)
    sheet = find_sheet(db, earlier.name)
    never_holds = {
        arm
        for finding in find_revision(db, sheet, sheet.revision).fitness["findings"]
        if (finding["kind"], finding["section"], finding["bar"])
        == ("cannot_decide", "outcomes", after.outcome)
        for arm in finding["arms"]
    }
    is_ruled_out = after.verdict and after.verdict not in possible_verdicts(earlier, after.outcome)
    if is_ruled_out or (
        labels.count(after.outcome or "") == 1 and never_holds.issuperset(earlier.judged_arms)
    ):
        return f"{earlier.name} can never have {after.wanted}", _OTHER_AFTER
    return None


def _decided_otherwise(db: Db, after: After) -> Complaint | None:
    sheet = sheet_named(db, after.sheet)
    if sheet and _is_final(db, sheet) and (decision := decision_of(db, after.sheet)):
        label = label_of(definition_named(db, after.sheet), decision)
        if not after.is_met(decision.verdict, label):
            found = " with the outcome ".join(filter(None, (decision.verdict, label)))
            return f"{after.sheet} was {found}, so it can never have {after.wanted}", _OTHER_AFTER
    return None


def _is_final(db: Db, sheet: StagedSheet) -> bool:
    """Whether no retry could give the sheet another verdict."""
    has_failed_runs = db.scalar(select(exists().where(Run.sheet == sheet.name, Run.status == Status.FAILED)))
    return bool(sheet.verdict) and (sheet.slice_scored or not (has_failed_runs or sheet.confirm_failures))


def _seeds_problem(db: Db, seeds: SeedsFrom, earlier: Sheet) -> Complaint | None:
    if earlier.seed_count != seeds.count:
        return (
            f"{earlier.name} now has {earlier.seed_count} seeds, not {seeds.count}",
            "stage this sheet again",
        )
    for taker, giver in pairwise(seed_chain(db, earlier)):
        if giver.seed_count != taker.seed_count or (giver.rehearsal and not taker.rehearsal):
            return f"{taker.name} can no longer take the seeds of {giver.name}", f"amend {taker.name} first"
    return None


def _control_problem(db: Db, definition: Sheet, name: str, earlier: Sheet) -> Complaint | None:
    control, own_arm = definition.earlier[name], "or run the control again as an arm of this sheet"
    if control.arm not in earlier.arms:
        return f"{earlier.name} has no arm {control.arm}", nearest(control.arm, earlier.arms)
    if earlier.facts(control.arm) != control.facts:
        return f"{earlier.name} now has other metrics", "stage this sheet again"
    if earlier.dataset_digest != definition.dataset_digest:
        return f"{earlier.name} was scored on another panel", f"set `dataset: {earlier.dataset}`"
    if earlier.seed_count < definition.seed_count:
        message = f"{earlier.name} has fewer seeds than this sheet, so some runs would have no control"
        return message, f"write `seeds: {{from: {earlier.name}}}`, {own_arm}"
    if _is_final(db, find_sheet(db, earlier.name)) and (why := unfit_control(db, earlier.name, control.arm)):
        return why, f"choose another arm, {own_arm}"
    rules = [
        rule
        for arm in definition.sample_arms
        for group in RULE_GROUPS
        for rule in definition.rules(group, arm).values()
    ]
    tested = {definition.names.tested(test) for rule in rules for test in definition.names.tests(rule)}
    for read in {read for rule in rules for read in definition.names.reads(rule) if read.owner == name}:
        if read.step is not None and read.step not in earlier.arm(control.arm).steps:
            return f"{earlier.name} has no checkpoint for `{read}`", "read one of its `checkpoints`"
        lacks_subset = (
            read.op == "name" and read.subset and (read.metric, read.subset) not in subsets_read(earlier)
        )
        lacks_rows = (read in tested or read.op in PAIRED) and not _has_rows(earlier, control.arm, read.step)
        if lacks_subset or lacks_rows:
            return f"the records of {earlier.name} lack the rows for `{read}`", f"read a total, {own_arm}"
    return None


def _has_rows(sheet: Sheet, arm: str, step: int | None) -> bool:
    """Whether the arm's records have results by row at this step, or for None at their last."""
    if sheet.staged_in_format_1:
        return sheet.needs_hits
    return step is None or sheet.keeps_rows(arm, step)


def _start_problem(db: Db, definition: Sheet, name: str, earlier: Sheet) -> Complaint | None:
    arm, use_its_dataset = definition.arm(name), f"set `dataset: {earlier.dataset}`"
    assert arm.start
    if arm.start.arm not in earlier.arms:
        return f"{earlier.name} has no arm {arm.start.arm}", nearest(arm.start.arm, earlier.arms)
    source = earlier.arm(arm.start.arm)
    if definition.kind == "built_in" and earlier.kind != "built_in":
        return (
            f"{earlier.name} is trained by a command or a lab's code",
            "start from a built-in trainer's models",
        )
    for key in definition.facts(name).start_shares:
        if key not in source.config:
            return f"{arm.trainer} cannot read the models of {source.trainer}", "start from another arm"
        if source.config[key] != arm.config[key]:
            return f"that arm's models have {source.config[key]} {key}", f"set `{key}: {source.config[key]}`"
    stored = [*(() if earlier.staged_in_format_1 else source.model_steps), source.last_step]
    if arm.start.step is not None and arm.start.step not in stored:
        return f"{earlier.name} stores no model at step {arm.start.step}", nearest("", map(str, stored))
    if complaint := _missing_model(db, definition, name, earlier):
        return complaint
    ours, theirs = manifest_for(db, definition.dataset), manifest_for(db, earlier.dataset)
    if (ours.vocabulary, ours.tokenizer) != (theirs.vocabulary, theirs.tokenizer):
        return f"its dataset has other tokens than {definition.dataset}", use_its_dataset
    if ancestor := trained_on_held_out(db, definition, name):
        problem = f"its models were trained, in {ancestor}, on data that {definition.dataset} holds out"
        return problem, "start from other models, or use a dataset whose panel they have not seen"
    return None


def _missing_model(db: Db, definition: Sheet, name: str, earlier: Sheet) -> Complaint | None:
    """Why the earlier arm will never have a model on each of this sheet's seeds."""
    start, use_its_seeds = definition.arm(name).start, f"write `seeds: {{from: {earlier.name}}}`"
    assert start
    ours, theirs = known_seeds(db, definition), known_seeds(db, earlier)
    if ours is None or theirs is None:
        if seed_chain(db, definition)[-1].name == seed_chain(db, earlier)[-1].name:
            return None
        return (
            f"{earlier.name} will not have this sheet's seeds, as some are still to be drawn",
            use_its_seeds,
        )
    if missing := set(ours) - set(theirs):
        return (
            f"{earlier.name} has no run on seed {min(missing)}",
            f"list only seeds that it has, or {use_its_seeds}",
        )
    for seed, model in models_of(db, start).items():
        if seed in ours and not model:
            which = "final model" if start.step is None else "model"
            return f"{start} left no {which} on seed {seed}", "list only seeds on which it did"
    return None
