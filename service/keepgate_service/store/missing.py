"""The answer to a name that nothing has."""

from sqlalchemy import Select

from keepgate.wording import nearest
from keepgate_service.context import Db
from keepgate_service.errors import NotFound

# So that a typo costs the same in a lab of any size.
MOST_SUGGESTED = 2000


def not_found(db: Db, noun: str, name: str, latest: Select[str]) -> NotFound:
    """`latest` gives the names that there are, newest first. The caller must be allowed to list them."""
    known = db.scalars(latest.limit(MOST_SUGGESTED)).all()
    advice = nearest(name, known) if known else f"`keepgate {noun} list` shows that there are none yet"
    return NotFound(f"there is no {noun} called {name}; {advice}")
