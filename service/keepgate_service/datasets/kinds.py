"""The kinds of dataset. Each is a package beside this file, with the functions of `source.Kind`."""

from collections.abc import Callable
from importlib import import_module
from typing import cast

from .inputs import Inputs
from .recipe import Recipe
from .source import Kind

KINDS: dict[str, Callable[[Inputs, Recipe], bool]] = {
    "table": lambda inputs, recipe: recipe.label is not None,
    "files": lambda inputs, recipe: inputs.has_classes and not (recipe.by or recipe.field),
    "text": lambda inputs, recipe: True,
}
"""Each with the inputs that are its own. The first that takes them reads them."""


def kind_named(name: str) -> Kind:
    """Imported only now, since a kind's libraries can take longer to load than a small dataset to build."""
    return cast(Kind, import_module(f"{__package__}.{name}"))
