"""Keepgate: what every role shares. Labs start from `from keepgate import Client`."""

from typing import TYPE_CHECKING

from keepgate.errors import KeepgateError

if TYPE_CHECKING:
    from keepgate.client import Client

__all__ = ["Client", "KeepgateError"]


def __getattr__(name: str) -> object:
    # The HTTP library takes longer to import than `keepgate --help` may take to run.
    if name == "Client":
        from keepgate.client import Client

        return Client
    raise AttributeError(f"module 'keepgate' has no attribute {name!r}")
