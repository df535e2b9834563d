"""How sheets and verdicts look in a terminal."""

from collections.abc import Callable
from typing import Any

import click

from keepgate.cli.terminal import Columns, Json, fields, heading, markdown, say, tabulate, when
from keepgate.display import FAULTY_CONTROL, sound_effects
from keepgate.errors import KeepgateError
from keepgate.fitness.outlook_words import outlook_lines
from keepgate.rules.by_seed import by_rule_and_arm
from keepgate.wording import listed, tries_words, verdict_words

MOST_SEEDS = 8
HOLD_COLUMNS: Columns = {
    "hold": "name",
    "on": "tag",
    "placed by": "placed_by",
    "placed": lambda hold: when(hold["placed_at"]),
    "reason": "reason",
}


def _verdict(ctx: click.Context, _: click.Parameter, typed: str | None) -> str | None:
    return typed and typed.lower().replace("keep", "KEEP")


def history_filters(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options by which both sheets and runs can be found."""
    for option in (
        click.option("--sort", metavar="[-]KEY", help="Such as lab or -verdict; for runs also setting.NAME."),
        click.option("--search", "q", metavar="TEXT", help="Part of the sheet's name or question."),
        click.option("--setting", metavar="KEY=VALUE", help="A value in the config."),
        click.option("--dataset", help="A dataset's name."),
        click.option("--verdict", callback=_verdict, help="Such as KEEP, negative or blocked."),
        click.option("--lab", help="The member that staged the sheet."),
    ):
        command = option(command)
    return command


def verdict(item: Json) -> str | None:
    """Of a sheet, an arm or a run."""
    return item["verdict"] and verdict_words(item["verdict"], item["standing"])


def device(item: Json) -> str:
    return "host (rehearsal)" if item["rehearsal"] else item.get("device", "cuda")


def state(sheet: Json) -> None:
    say(f"{sheet['name']} (revision {sheet['revision']}, digest {sheet['digest'][:8]}) is {sheet['state']}.")


def next_step(sheet: Json) -> None:
    name = sheet["name"]
    steps = {
        "staged": f"another lab or an invited reviewer runs `keepgate review {name}`. "
        f"To invite one, its lab runs `keepgate sheet invite {name}`.",
        "not_fit": "its lab may amend it with `keepgate sheet stage FILE --reason TEXT`.",
        "fit": f"the owner runs `keepgate release {name}`. Nothing runs until then.",
        "released": f"`keepgate watch {name}` follows it.",
    }
    if sheet["needs"] == "sheet":
        say(f"Next: it cannot be released yet, as {sheet['waiting']}.")
    elif sheet["needs"] == "hold":
        say(f"Next: {sheet['waiting']}, and waits for the owner's `keepgate hold lift`.")
    elif sheet["runs"].get("failed"):
        say(f"Next: `keepgate runs {name} --status failed` says why runs failed.")
    elif sheet["state"] in steps:
        say(f"Next: {steps[sheet['state']]}")


def fitness(report: Json) -> None:
    columns: Columns = {"bar": "bar", "arms": lambda bar: listed(bar["arms"], 8), "rule": "rule"}
    tabulate(report["bars"], {**columns, "on this panel": "needs"})
    for finding in report["findings"]:
        say(f"Warning: {finding['message']}")
    for line in outlook_lines(report["outlook"]) if report.get("outlook") else ():
        say(line)


def changes(diff: Json) -> None:
    tabulate(diff["changes"], {"key": "key", "before": "before", "after": "after"}, "Nothing changed.")


def registration(sheet: Json) -> None:
    """Everything that a reviewer, or an owner about to release, should have read."""
    from keepgate.canonical import canonical_json
    from keepgate.fitness.report import FitnessReport
    from keepgate.markdown import REVIEW_TEXTS, review_title, sheet_page
    from keepgate.sheet.model import load_sheet

    shown = load_sheet(canonical_json(sheet["sheet"]))
    if shown.digest != sheet["digest"]:
        raise KeepgateError(
            f"the service's copy of {sheet['name']} does not hash to its digest; do not trust it"
        )
    markdown(sheet_page(shown, FitnessReport.model_validate(sheet["fitness"])))
    if len(sheet["revisions"]) > 1:
        heading("Revisions")
        columns: Columns = {"revision": "number", "digest": lambda each: each["digest"][:8], "by": "author"}
        tabulate(sheet["revisions"], {**columns, "reason": "reason"})
    if changed := sheet["since_review"]:
        heading(f"Changed since revision {changed['old']} was reviewed")
        changes(changed)
    elsewhere = [rejection for rejection in sheet["rejections"] if rejection["sheet"] != sheet["name"]]
    for review in (*elsewhere, *sheet["reviews"]):
        heading(review_title(review))
        fields({f"  {key}": review[key] for key in REVIEW_TEXTS})
    if sheet["holds"]:
        heading("Active holds")
        tabulate(sheet["holds"], {"for this sheet": _hold_effect, **HOLD_COLUMNS})
    release = sheet["release"]
    say()
    fields(
        {
            "State": sheet["state"],
            "Lab": sheet["lab"],
            "Tags": sheet["tags"],
            "Children": sheet["children"],
            "Builds on": [f"{name} {digest[:8]}" for name, digest in sheet["builds_on"].items()],
            "Released": release and f"{when(release['at'])} by {release['by']}",
            "Expires": when(release["expires"]) if release and not release["used_at"] else None,
            "Waiting": sheet["waiting"],
            "Runs": [f"{count} {status}" for status, count in sheet["runs"].items() if count],
        }
    )


def _hold_effect(hold: Json) -> str:
    return "waived" if hold["waived"] else "HOLDS IT" if hold["applies"] else "does not apply"


def judgement(result: Json) -> None:
    from keepgate.numbers import signed_with_interval

    if result["rules"]:
        say()
        rules = by_rule_and_arm(result["rules"])
        tabulate(
            [row for rule in rules for one in rule.shown(MOST_SEEDS) for row in _with_comparisons(dict(one))],
            {
                "arm": "arm",
                "seed": lambda rule: "all" if rule["seed"] is None else rule["seed"],
                "rule": "label",
                "result": lambda rule: {True: "holds", False: "fails", None: "unknown"}[rule["holds"]],
                "value": lambda rule: _number(rule["value"]),
                "needs": _threshold,
                "margin": lambda rule: _number(rule["margin"]),
            },
        )
        if any(rule.is_cut(MOST_SEEDS) for rule in rules):
            say(f"Each rule is shown on its {MOST_SEEDS} worst seeds; --json has them all.")
    say()
    if effects := sound_effects(result):
        columns: Columns = {
            "arm": "arm",
            "against": "against",
            "metric": "metric",
            "difference (interval)": signed_with_interval,
            "on": "basis",
        }
        tabulate(effects, columns)
        say()
    for control in result.get("faulty_controls", ()):
        say(f"Warning: the control {control} {FAULTY_CONTROL}.")
    arms = [{"arm": name, **arm} for name, arm in result["arms"].items()]
    tabulate(arms, {"arm": "arm", "verdict": verdict, "outcome": "outcome", "why": "reason"})
    heading(f"Verdict: {verdict(result)}{' (rehearsal)' if result['rehearsal'] else ''}")
    say(result["reason"])
    if result.get("outcome"):
        say(f"Outcome: {result['outcome']} (on the panel)")
    for caveat in result["caveats"]:
        say(f"Provisional, as {caveat['message']}.")
    if suppliers := result.get("data_supplied_by"):
        say(f"Data supplied by: {', '.join(suppliers)}.")
    if result["tries"]:
        say(f"Tries on this panel: {tries_words(result['tries'])}.")


def _with_comparisons(rule: Json) -> list[Json]:
    parts = [rule | part | {"label": f"· {part['measure']}"} for part in rule.get("comparisons", ())]
    # The value of a test is no metric, so say what it is.
    measure = f" ({rule['measure']})" if rule["rule"].startswith("beats(") and not parts else ""
    return [rule | {"label": f"{rule['section']}.{rule['name']}{measure}"}, *parts]


def _threshold(rule: Json) -> str:
    known = rule["comparison"] and rule["threshold"] is not None
    return f"{rule['comparison']} {_number(rule['threshold'])}" if known else rule["rule"]


def _number(value: object) -> object:
    return f"{value:.6g}" if isinstance(value, float) else value
