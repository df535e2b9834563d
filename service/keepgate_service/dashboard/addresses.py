"""Addresses are written from the root but sent as relative ones, so that a proxy may add a prefix."""

import re

from starlette.types import Scope

# Browsers take `//host` and `/\host` for other sites.
_OWN_PATH = re.compile(r"/([a-z][!-~]*)?")
# Users' text cannot match, since its quotes are escaped.
_LINK = re.compile(r' (href|src|action|formaction|data-follow|data-address)="/')


def own(address: str | None) -> str | None:
    """An address that a browser sent, unless it could lead to another site."""
    return address if address and _OWN_PATH.fullmatch(address) else None


def way_to_root(scope: Scope) -> str:
    """From the address that the browser asked for: `.`, `..`, `../..` and so on."""
    depth = scope["raw_path"].partition(b"?")[0].count(b"/") - 1
    return "/".join([".."] * depth) or "."


def with_relative_links(html: str, scope: Scope) -> str:
    return _LINK.sub(rf' \1="{way_to_root(scope)}/', html)
