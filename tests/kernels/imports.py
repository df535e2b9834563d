"""What importing a part of the kernels' package loads."""

import importlib
import sys
from pathlib import Path

from keepgate_kernels.source import PACKAGE


def loaded_by(*modules):
    """The package's files, by their names within it, as if none had been imported before."""
    before = _unload()
    try:
        for module in modules:
            importlib.import_module(module)
    finally:
        loaded = _unload()
        sys.modules.update(before)
    return {Path(module.__file__).relative_to(PACKAGE).as_posix() for module in loaded.values()}


def _unload():
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith(PACKAGE.name)}
