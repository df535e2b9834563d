"""What an invited reviewer sees of its sheet: nothing of holds, workers or other labs' work."""

from typing import Any

from keepgate.rules.standing import Caveat
from keepgate.sheet.model import Sheet
from keepgate_service.sheets.schemas import SheetView

# The gate's own reasons name holds, other sheets' verdicts and workers.
_WAITING = {
    "review": "it waits for a TEST FITNESS review",
    "sheet": "it waits for the result of a sheet that it builds on",
    "hold": "the owner holds it back",
    "worker": "it waits for a worker",
    "attention": "it waits for the owner's attention",
}


def _unnamed(verdict: dict[str, Any] | None) -> dict[str, Any] | None:
    """A caveat that comes of history names a sheet, which may be another lab's."""
    if verdict is None:
        return None
    return verdict | {
        "caveats": [Caveat(code=one["code"]).model_dump(mode="json") for one in verdict["caveats"]]
    }


def for_invited(view: SheetView, definition: Sheet) -> SheetView:
    judgement = _unnamed(view.judgement)
    if judgement:
        judgement["arms"] = {name: _unnamed(arm) for name, arm in judgement["arms"].items()}
        suppliers = (name if name == view.lab else "another member" for name in judgement["data_supplied_by"])
        judgement["data_supplied_by"] = list(dict.fromkeys(suppliers))
    return view.model_copy(
        update={
            "fitness": view.fitness | {"outlook": _unnamed(view.fitness["outlook"])},
            "judgement": judgement,
            "arms": judgement and judgement["arms"],
            "holds": [],
            "children": [],
            "builds_on": {name: view.builds_on[name] for name in definition.builds_on},
            "release": view.release and view.release.model_copy(update={"waived": []}),
            "waiting": _WAITING.get(view.needs or "", view.waiting),
        }
    )
