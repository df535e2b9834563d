"""What an invited reviewer sees of its sheet: nothing of holds, workers or other labs' sheets."""

from keepgate.sheet.model import Sheet
from keepgate_service.sheets.schemas import SheetView

# The gate's own reasons name holds, other sheets' verdicts and the workers' code.
_WAITING = {
    "review": "it waits for a TEST FITNESS review",
    "sheet": "it waits for the result of a sheet that it builds on",
    "hold": "the owner holds it back",
    "worker": "it waits for a worker",
}


def for_invited(view: SheetView, definition: Sheet) -> SheetView:
    return view.model_copy(
        update={
            "holds": [],
            "children": [],
            "builds_on": {name: view.builds_on[name] for name in definition.builds_on},
            "release": view.release and view.release.model_copy(update={"waived": []}),
            "waiting": _WAITING.get(view.needs or "", view.waiting),
        }
    )
