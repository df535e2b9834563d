"""Errors that nobody foresaw. Each sets one sheet aside for a while, so that it holds up no other.

Nothing of the sheet is lost: the step that failed is undone, and is tried again later.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy.exc import OperationalError

from keepgate.wording import printable
from keepgate_service.context import Db, Service
from keepgate_service.models import StagedSheet

PAUSE = timedelta(seconds=60)
"""For so long after a fault, none of the sheet's work is handed out."""
MOST_WORDS_SHOWN = 200

log = logging.getLogger(__name__)


def set_aside(db: Db, sheet: StagedSheet, step: str, error: Exception, *, may_quote: bool = False) -> None:
    """`step` completes "the service failed to". Every lab reads this, and an error could quote a slice."""
    words = printable(str(error).partition("\n")[0][:MOST_WORDS_SHOWN]) if may_quote else ""
    cause = type(error).__name__ + (words and f": {words}")
    fault = (
        f"the service failed to {step} ({cause}). It keeps trying, and other sheets go on meanwhile; "
        "its log has the details"
    )
    if fault != sheet.fault:
        log.error("failed to %s, for the sheet %s", step, sheet.name, exc_info=error)
    if not sheet.fault:
        db.notify(f"{sheet.name} is set aside", fault)
    sheet.fault, sheet.fault_at = fault, db.now


def clear_fault(sheet: StagedSheet) -> None:
    sheet.fault = sheet.fault_at = None


@contextmanager
def noted(
    service: Service,
    step: str,
    find: Callable[[Db], StagedSheet],
    foreseen: tuple[type[Exception], ...] = (OperationalError,),
) -> Iterator[None]:
    """Around a step that has transactions of its own. The error goes on to the caller."""
    try:
        yield
    except foreseen:
        raise
    except Exception as error:
        with service.write() as db:
            set_aside(db, find(db), step, error)
        raise


def contained[Result](db: Db, sheet: StagedSheet, step: str, action: Callable[[], Result]) -> Result | None:
    """What `action` gives. If it fails, it alone is undone, and the sheet is set aside.

    An outage of the database is no sheet's fault, and goes on to the caller.
    """
    promised = len(db.committed)
    try:
        with db.begin_nested():
            return action()
    except OperationalError:
        raise
    except Exception as error:
        del db.committed[promised:]
        # What the transaction remembers, such as the ledger's head, may have been undone too.
        db.found.clear()
        db.info.clear()
        set_aside(db, sheet, step, error, may_quote=True)
        return None
