"""How the verifier says what is wrong with a ledger, and where."""

from keepgate.errors import KeepgateError
from keepgate.structs import Struct
from keepgate.wording import brief, printable

# Whoever forges an entry chooses its shape, so any of these can come of reading one.
FAULTS = (KeepgateError, ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class VerifyError(KeepgateError):
    """The ledger does not verify."""

    code = "unverified"


class Place(Struct):
    line: int
    seq: int = 0
    kind: str | None = None
    """None if the line could not be read."""
    sheet: str | None = None


def refusal(place: Place, error: Exception) -> VerifyError:
    why = str(error)
    if not isinstance(error, KeepgateError):
        why = f"its data is not what such an entry holds ({type(error).__name__}: {brief(why)})"
    of_sheet = f" of {brief(place.sheet)}" if place.sheet else ""
    which = f", entry {place.seq} ({place.kind}{of_sheet})" if place.kind else ""
    return VerifyError(printable(f"line {place.line}{which}: {why}"))
