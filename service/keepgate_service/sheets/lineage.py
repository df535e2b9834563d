"""What a sheet asks of other sheets: `parent`, `after`, and the models that its arms start from."""

from collections.abc import Iterator

from sqlalchemy import select

from keepgate.sheet.model import Arm, Draw
from keepgate.sheet.model import Sheet as Definition
from keepgate_service.context import Db
from keepgate_service.errors import Conflict, Invalid
from keepgate_service.models import Run, Status
from keepgate_service.sheets.lookup import definition_of, manifest_for, sheet_named


def check(db: Db, definition: Definition) -> None:
    """At staging, and again at release, since the other sheets may have been amended in between."""
    if problems := list(_problems(db, definition)):
        raise Invalid("\n".join(f"{definition.name}: {problem}" for problem in problems), "lineage")


def _problems(db: Db, definition: Definition) -> Iterator[str]:
    links: list[tuple[str, str, Arm | None]] = []
    if definition.parent:
        links.append(("parent", definition.parent, None))
    if definition.after:
        links.append(("after", definition.after.sheet, None))
    arms = map(definition.arm, definition.arms)
    links += [(f"arms.{arm.name}.start", arm.start[0], arm) for arm in arms if arm.start]
    for key, name, arm in links:
        earlier = sheet_named(db, name)
        if earlier is None or name == definition.name:
            yield f"{key}: there is no other sheet called {name}; stage that one first"
        elif key != "parent" and earlier.rehearsal and not definition.rehearsal:
            yield f"{key}: {name} is a rehearsal, and only another rehearsal can rest on one"
        elif arm and (problem := _start_problem(db, definition, arm, definition_of(db, earlier))):
            yield f"{key}: {problem}"


def _start_problem(db: Db, definition: Definition, arm: Arm, earlier: Definition) -> str | None:
    assert arm.start
    source = arm.start[1]
    if source not in earlier.arms:
        return f"{earlier.name} has no arm {source}; its arms are {', '.join(earlier.arms)}"
    if earlier.is_command:
        return f"{earlier.name} is trained by a command, whose models the built-in trainers cannot read"
    if isinstance(definition.seeds, Draw):
        return "each seed starts from the earlier run on the same seed, so the seeds cannot be drawn"
    if not isinstance(earlier.seeds, Draw) and (missing := set(definition.seeds) - set(earlier.seeds)):
        return f"{earlier.name} has no run on seed {min(missing)}"
    if (blocks := earlier.arm(source).config["blocks"]) != arm.config["blocks"]:
        return f"that arm's models have {blocks} blocks; set `blocks: {blocks}`"
    ours, theirs = manifest_for(db, definition.dataset), manifest_for(db, earlier.dataset)
    if any(ours[key] != theirs[key] for key in ("vocabulary", "tokenizer")):
        return f"its dataset, {earlier.dataset}, has other tokens than {definition.dataset}"
    return None


def start_models(db: Db, definition: Definition) -> dict[str, dict[str, str]]:
    """The digest of the model that each run starts from, by arm and seed, for the owner to sign."""
    starts: dict[str, dict[str, str]] = {}
    for arm in map(definition.arm, definition.arms):
        if arm.start and not isinstance(definition.seeds, Draw):
            sheet, source = arm.start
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
