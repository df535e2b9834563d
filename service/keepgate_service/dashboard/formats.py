"""The templates, and how numbers, times and users' text are written in them."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from importlib.metadata import version
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from pydantic import BaseModel

from keepgate.display import dollars, duration, written
from keepgate.fitness.outlook_words import outlook_lines
from keepgate.markdown import seeds_in_words
from keepgate.numbers import with_interval
from keepgate.rules.reasons import BASIS_WORDS
from keepgate.wording import printable_lines, tries_words, verdict_words
from keepgate_service.dashboard.forms import FILTER
from keepgate_service.dashboard.plots import scale_over
from keepgate_service.states import SheetState
from keepgate_service.store.accounts import READERS

NOTHING = "–"
SIGNS = {">=": "≥", "<=": "≤", "==": "=", "!=": "≠"}


def number(value: int | float | str | None, sign: str = "") -> str:
    """A metric or a rule's figure. All but whole numbers are stored as text, NaN among them."""
    if value is None:
        return NOTHING
    text = f"{value:{sign},}" if isinstance(value, int) else f"{float(value):{sign},.6g}"
    return text.replace("nan", "NaN").replace("inf", "∞").replace("-", "−")


def count(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def usd(amount: Decimal | str) -> str:
    return dollars(amount, under="<\N{NO-BREAK SPACE}")


def age(moment: datetime | str, now: datetime) -> Markup:
    """How long ago, or how soon; the exact time is in the title."""
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    seconds = (now - moment).total_seconds()
    span = "1 min" if abs(seconds) < 120 else duration(abs(seconds))
    words = "just now" if abs(seconds) < 60 else f"{span} ago" if seconds > 0 else f"in {span}"
    return Markup(f'<time datetime="{moment:%FT%TZ}" title="{clock(moment)}">{words}</time>')


def waited(seconds: float) -> str:
    return "under 2 min" if seconds < 120 else duration(seconds)


def message(text: str) -> Markup:
    """One of the service's messages, with what it puts in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(printable_lines(text)))))


def sentence(text: str) -> Markup:
    """A message that stands alone."""
    return message(text[0].upper() + text[1:] + ("" if text.endswith((".", "?")) else "."))


def naturally(names: Iterable[str]) -> list[str]:
    """k2 before k10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def interval(figures: Mapping[str, Any] | BaseModel) -> str:
    """An estimate, and its interval if it has one."""
    return with_interval(dict(figures)).replace("-", "−")


def with_standing(reason: str) -> str:
    """A verdict of format 1 keeps its words, which begin with a bare KEEP. None of those can be confirmed."""
    return re.sub(r"^KEEP\b", verdict_words("KEEP", "provisional"), reason)


def state_words(state: str) -> str:
    """The word "confirmed" is kept for a KEEP's standing."""
    return "scoring" if state == SheetState.CONFIRMING else state


def clock(moment: datetime) -> str:
    return f"{moment:%F %T} UTC"


def relink(request: Request, path: str = "", **changes: object) -> str:
    """This page's address with other parameters. Any change starts again from the first page."""
    kept = [pair for pair in request.query_params.multi_items() if pair[0] not in ("cursor", *changes)]
    query = urlencode([(key, value) for key, value in (*kept, *changes.items()) if value], doseq=True)
    return f"{path}?{query}" if query or not path else path


def _visible(value: object) -> object:
    """Characters that would hide or reorder what the owner signs are spelled out, on every page."""
    return printable_lines(value) if type(value) is str and not value.isprintable() else value


templates = Environment(
    loader=PackageLoader("keepgate_service.dashboard"),
    autoescape=True,
    finalize=_visible,
    undefined=StrictUndefined,
    auto_reload=False,
    # Folding constants slows a page's first visit, and saves next to nothing later.
    optimized=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FILTERS = (
    number,
    count,
    usd,
    age,
    waited,
    message,
    sentence,
    naturally,
    clock,
    duration,
    written,
    interval,
    outlook_lines,
    with_standing,
    state_words,
    seeds_in_words,
)
templates.filters |= {each.__name__: each for each in _FILTERS} | {"tries": tries_words}
templates.globals.update(
    relink=relink,
    scale_over=scale_over,
    verdict_words=verdict_words,
    FILTER=FILTER,
    VERSION=version("keepgate"),
    BASIS_WORDS=BASIS_WORDS,
    NOTHING=NOTHING,
    READERS=READERS,
    SIGNS=SIGNS,
)
