"""Writing, staging and reviewing sheets."""

import json
import re
from pathlib import Path
from typing import Any

import click

from keepgate.cli import views
from keepgate.cli.base import (
    INPUT_FILE,
    OUTPUT_FILE,
    Command,
    Group,
    answer,
    connect,
    limit_option,
    listing,
    reason_option,
)
from keepgate.cli.code import code
from keepgate.cli.members import show_token
from keepgate.cli.progress import progress_if_slow
from keepgate.cli.terminal import Columns, markdown, page, say, verbatim, when
from keepgate.errors import KeepgateError
from keepgate.sheet.reading import read_head
from keepgate.wording import verdict_words


@click.group(cls=Group)
def sheet() -> None:
    """Write, check, stage and read sheets."""


sheet.add_command(code)


@sheet.command()
@click.argument("file", required=False, type=OUTPUT_FILE)
@click.option("--name", help="The sheet's name.  [default: from FILE]")
@click.option("--dataset", help="The dataset's name.  [default: text, or with --code the newest]")
@click.option(
    "--code",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of your own code. The service is asked what the dataset needs.",
)
@click.option(
    "--device",
    type=click.Choice(["cuda", "host"]),
    help="On host, a built-in trainer only rehearses.  [default: cuda, or what the code seems to need]",
)
def new(
    file: Path | None, name: str | None, dataset: str | None, folder: Path | None, device: str | None
) -> None:
    """Write a commented sheet to FILE, or to standard output."""
    from keepgate.fitness.report import check_sheet
    from keepgate.sheet.template import new_code_sheet, new_sheet

    slug = re.sub(r"[^a-z0-9]+", "-", file.stem.lower()).strip("-") if file else ""
    name = name or slug or "my-first-sheet"
    if folder:
        found = connect().dataset(dataset) if dataset else next(connect().datasets(), None)
        if not found:
            raise KeepgateError("the lab has no dataset yet; add one with `keepgate dataset add`")
        text = new_code_sheet(name, found, device, folder, file.parent if file else Path())
    else:
        text = new_sheet(name, dataset or "text", device or "cuda")
    draft, _ = check_sheet(text, "the new sheet")
    result = {"name": draft.name, "file": file and str(file), "text": text}
    if not file:
        answer(result, lambda: page(text))
        return
    if file.exists():
        raise KeepgateError(f"{file} exists already; choose another file")
    file.write_text(text, encoding="utf-8")
    step = "try" if folder else "sheet stage"
    answer(result, lambda: say(f"Wrote {file}. Edit it, and then: keepgate {step} {file}"))


@sheet.command()
@click.argument("file", type=INPUT_FILE)
def check(file: Path) -> None:
    """Check a sheet. Needs no service."""
    from keepgate.fitness.report import check_sheet

    with progress_if_slow("checking"):
        draft, fitness = check_sheet(read_head(file), str(file))

    def show() -> None:
        say(f"{file}: {draft.name} is a valid sheet.")
        for warning in fitness.warnings:
            say(f"Warning: {warning}")
        for line in fitness.outlook.lines if fitness.outlook else ():
            say(line)

    result = {"name": draft.name, "warnings": fitness.warnings, "fitness": fitness.model_dump(mode="json")}
    answer(result, show)


@sheet.command()
@click.argument("file", type=INPUT_FILE)
@click.argument("results", type=INPUT_FILE)
def judge(file: Path, results: Path) -> None:
    """Give the verdict that these results would get. Needs no service."""
    from keepgate.rules.results_file import judge_files
    from keepgate.rules.verdict import with_words

    with progress_if_slow("judging"):
        judgement = judge_files(read_head(file), results.read_bytes(), str(file), str(results))
    result = with_words(judgement)
    answer(result, lambda: views.judgement(result))


@sheet.command()
def schema() -> None:
    """Print the JSON Schema of a sheet, for editors."""
    from keepgate.sheet.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=2))


@sheet.command()
@click.argument("file", type=INPUT_FILE)
@click.option("--reason", help="Amend the sheet of this name, for this reason.")
@click.option("--dry-run", is_flag=True, help="Only show what staging would give; record nothing.")
def stage(file: Path, reason: str | None, dry_run: bool) -> None:
    """Register a sheet for review."""
    with progress_if_slow("staging"):
        staged = connect().stage(file, reason, dry_run=dry_run)

    def show() -> None:
        if dry_run:
            say(f"{staged['name']} would be revision {staged['revision']}, digest {staged['digest'][:8]}.")
            views.fitness(staged["fitness"])
            say("This was a dry run: nothing is staged.")
        else:
            views.state(staged)
            views.fitness(staged["fitness"])
            views.next_step(staged)

    answer(staged | {"dry_run": dry_run}, show)


@sheet.command()
@click.argument("name")
def show(name: str) -> None:
    """Show a sheet with its reviews, holds and verdict."""
    found = connect().sheet(name)

    def whole() -> None:
        views.registration(found)
        if found["judgement"]:
            views.judgement(found["judgement"])
        views.next_step(found)

    answer(found, whole)


@sheet.command()
@click.argument("name")
def get(name: str) -> None:
    """Print a sheet's file as it was written, to change and stage again."""
    text = connect().sheet_file(name)
    answer({"name": name, "text": text}, lambda: verbatim(text.encode()))


@sheet.command("list")
@click.option("--state", help="Such as staged, fit, running or decided.")
@views.history_filters
@click.option("--tag", help="Only sheets with this tag.")
@limit_option
def list_sheets(limit: int | None, **filters: Any) -> None:
    """List sheets, newest first."""
    columns: Columns = {
        "sheet": "name",
        "digest": lambda each: each["digest"][:8],
        "state": "state",
        "verdict": lambda each: each["verdict"] and verdict_words(each["verdict"], each["standing"]),
        "device": views.device,
        "lab": "lab",
        "dataset": "dataset",
        "changed": lambda each: when(each["changed_at"]),
    }
    listing(connect().sheets(**filters), limit, columns, "No sheets.")


@sheet.command()
@click.argument("name")
@click.argument("old", metavar="[OTHER | OLD", required=False)
@click.argument("new", metavar="[NEW]]", type=int, required=False)
def diff(name: str, old: str | None, new: int | None) -> None:
    """Show what differs between two sheets, or two revisions of one.

    A number is a revision. With only a NAME, it shows what the latest amendment changed.
    """
    if not old or (old.isdecimal() and len(old) < 10):
        found = connect().diff(name, int(old) if old else None, new)
        title = f"{name}, revision {found['old']} to {found['new']}"
    elif new is None:
        found, title = connect().compare(name, old), f"From {name} to {old}"
    else:
        raise click.UsageError("give either two sheets, or one sheet and its revisions")

    def show() -> None:
        say(title)
        views.changes(found)

    answer(found, show)


@sheet.command()
@click.argument("name")
@click.option("--reviewer", "--name", help="What to call the reviewer in the ledger.")
def invite(name: str, reviewer: str | None) -> None:
    """Make a token that can read this sheet and review it once."""
    client = connect()
    show_token(client.invite(name, reviewer), client.url, then=f"keepgate sheet show {name}")


@sheet.command()
@click.argument("name")
@reason_option
def withdraw(name: str, reason: str | None) -> None:
    """Withdraw a sheet that has not run."""
    withdrawn = connect().withdraw(name, reason)
    answer(withdrawn, lambda: views.state(withdrawn))


@sheet.command()
@click.argument("name")
def report(name: str) -> None:
    """Print a decided sheet as one page of Markdown."""
    with progress_if_slow("writing the report"):
        text = connect().report(name)
    answer({"name": name, "markdown": text}, lambda: markdown(text))


@click.command(cls=Command)
@click.argument("name")
@click.option(
    "--verdict",
    help="Is the test fit to decide its question?",
    metavar="FIT|NOT_FIT",
    type=click.Choice(["FIT", "NOT_FIT"], case_sensitive=False),
)
@click.option("--measures", help="What does it measure?")
@click.option("--computable", help="Can it be computed now?")
@click.option("--reachable", help="Can the instrument reach the bar?")
@click.option("--timely", help="Should it run now?")
@click.option("--digest", help="The digest that you read; the review is refused if the sheet has changed.")
@click.option("--comment", help="Anything more. A FIT needs one to answer a NOT_FIT on the same experiment.")
@click.option(
    "--builds-on",
    type=(str, str),
    multiple=True,
    metavar="SHEET DIGEST",
    help="As --digest, for a sheet that this one builds on.",
)
def review(
    name: str, digest: str | None, comment: str | None, builds_on: tuple[tuple[str, str], ...], **answers: Any
) -> None:
    """Give a TEST FITNESS review of someone else's sheet.

    It needs the verdict and an answer to each of the four questions.
    """
    # Click would name only the first missing option, and a newcomer would try five times.
    missing = [
        f"  {option.opts[0]} {option.metavar or 'TEXT'}  {option.help}"
        for option in review.params
        if isinstance(option, click.Option) and option.name in answers and answers[option.name] is None
    ]
    if missing:
        raise click.UsageError("\n".join(["The review also needs:", *missing]))
    reviewed = connect().review(name, digest=digest, comment=comment, builds_on=dict(builds_on), **answers)

    def show() -> None:
        views.state(reviewed)
        views.next_step(reviewed)

    answer(reviewed, show)
