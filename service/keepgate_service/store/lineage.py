"""What a sheet asks of other sheets: `parent`, `after`, and the models that its arms start from."""

from collections.abc import Iterator

from sqlalchemy import exists, select

from keepgate.sheet.model import Arm, Draw, Sheet
from keepgate.wording import nearest
from keepgate_service.context import Db
from keepgate_service.errors import Conflict, Invalid
from keepgate_service.models import Run, StagedSheet, Status
from keepgate_service.store.sheets import definition_of, manifest_for, sheet_named
from keepgate_service.store.slices import holds_out_training_of

Key = tuple[str, ...]
Complaint = tuple[str, str]
"""What is wrong, and what to do about it."""


def check(db: Db, definition: Sheet) -> None:
    """Under the writer lock, and again at release, since the other sheets may have been amended by then."""
    lines = [
        f"{definition.name}: {'.'.join(key)}: {'; '.join(said)}" for key, said in problems(db, definition)
    ]
    if lines:
        raise Invalid("\n".join(lines), "lineage")


def problems(db: Db, definition: Sheet) -> Iterator[tuple[Key, Complaint]]:
    links: list[tuple[Key, str, Arm | None]] = []
    if definition.parent:
        links.append((("parent",), definition.parent, None))
    if definition.after:
        links.append((("after", "sheet"), definition.after.sheet, None))
    arms = map(definition.arm, definition.arms)
    links += [(("arms", arm.name, "start"), arm.start[0], arm) for arm in arms if arm.start]
    for key, name, arm in links:
        earlier = sheet_named(db, name)
        if earlier is None or name == definition.name:
            yield key, (f"there is no other sheet called {name}", "stage that one first")
        elif not arm and _leads_to(db, earlier, key[0], definition.name):
            yield key, (f"{name} itself follows {definition.name}", "name a sheet that comes before it")
        elif key != ("parent",) and earlier.rehearsal and not definition.rehearsal:
            yield key, (f"{name} is a rehearsal", "only another rehearsal can rest on one")
        elif arm and (complaint := _start_problem(db, definition, arm, definition_of(db, earlier))):
            yield key, complaint


def _leads_to(db: Db, sheet: StagedSheet, link: str, name: str) -> bool:
    """Whether following `parent` or `after` from the sheet comes to that name."""
    column = getattr(StagedSheet, link)
    chain = select(column.label("name")).where(StagedSheet.id == sheet.id).cte(recursive=True)
    chain = chain.union(select(column).join(chain, StagedSheet.name == chain.c.name))
    return bool(db.scalar(select(exists().where(chain.c.name == name))))


def _start_problem(db: Db, definition: Sheet, arm: Arm, earlier: Sheet) -> Complaint | None:
    assert arm.start and not isinstance(definition.seeds, Draw)
    source, use_its_dataset = arm.start[1], f"set `dataset: {earlier.dataset}`"
    if source not in earlier.arms:
        return f"{earlier.name} has no arm {source}", nearest(source, earlier.arms)
    if earlier.is_command:
        return f"{earlier.name} is trained by a command", "start from a built-in trainer's models"
    if not isinstance(earlier.seeds, Draw) and (missing := set(definition.seeds) - set(earlier.seeds)):
        return f"{earlier.name} has no run on seed {min(missing)}", "list only seeds that it has"
    if (blocks := earlier.arm(source).config["blocks"]) != arm.config["blocks"]:
        return f"that arm's models have {blocks} blocks", f"set `blocks: {blocks}`"
    ours, theirs = manifest_for(db, definition.dataset), manifest_for(db, earlier.dataset)
    if any(ours[key] != theirs[key] for key in ("vocabulary", "tokenizer")):
        return f"its dataset has other tokens than {definition.dataset}", use_its_dataset
    if holds_out_training_of(db, ours, theirs):
        return f"its models were trained on text that {definition.dataset} holds out", use_its_dataset
    return None


def start_models(db: Db, definition: Sheet) -> dict[str, dict[str, str]]:
    """The digest of the model that each run starts from, by arm and seed, for the owner to sign."""
    starts: dict[str, dict[str, str]] = {}
    for arm in map(definition.arm, definition.arms):
        if arm.start and not isinstance(definition.seeds, Draw):
            sheet, source, _ = arm.start
            finished = Run.sheet == sheet, Run.arm == source, Run.status == Status.FINISHED
            models = dict(db.execute(select(Run.seed, Run.model_digest).where(*finished)).all())
            for seed in definition.seeds:
                if not (model := models.get(seed)):
                    raise Conflict(
                        f"{definition.name}: it starts from arm {source} of {sheet}, "
                        f"which has no finished run on seed {seed}",
                        "too_early",
                    )
                starts.setdefault(arm.name, {})[str(seed)] = model
    return starts
