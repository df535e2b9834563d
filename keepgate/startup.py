"""Spares a `keepgate` process the work that Python and Pydantic would otherwise add to its start and exit."""

import atexit
import contextlib
import gc
from collections.abc import Iterator

_USUAL_THRESHOLDS = gc.get_threshold()
# The service's imports make some 300,000 objects, and next to no garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 350_000


def begin() -> None:
    """Only for a process that is ours, since it changes how all of it collects garbage."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Python would walk every object on its way out, which takes a fifth of a short command.
    atexit.register(gc.freeze)


def loaded() -> None:
    """For a process that goes on running. What it has loaded lasts, so collections need not walk it."""
    gc.freeze()
    gc.set_threshold(*_USUAL_THRESHOLDS)


@contextlib.contextmanager
def models_built_on_use() -> Iterator[None]:
    """For importing a library that defines hundreds of Pydantic models, of which few will be needed."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]
