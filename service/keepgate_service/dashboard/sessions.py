"""Browser sessions, and one-time links to them. Both end with the token that they were made from.

A cookie never holds the token itself: browsers send a host's cookies to every port on it.
"""

import secrets
from datetime import datetime, timedelta

from pydantic import BaseModel
from sqlalchemy import bindparam, delete, select

from keepgate.canonical import sha256_hex
from keepgate_service.context import Db, Service
from keepgate_service.errors import Unauthorized
from keepgate_service.models import SignIn
from keepgate_service.store.accounts import READERS, Caller, holder_of

SESSION_LIFE = timedelta(days=7)
LINK_LIFE = timedelta(minutes=10)
LINK_PREFIX = "kgl_"

_LIVE = select(SignIn.token_hash).where(
    SignIn.secret_hash == bindparam("secret"), SignIn.expires > bindparam("now"), ~SignIn.is_link
)


class Link(BaseModel):
    path: str
    expires: datetime


def _hashed(secret: str) -> str:
    return sha256_hex(secret.encode(errors="replace"))


def _grant(db: Db, token_hash: str, *, is_link: bool) -> str:
    holder_of(db.connection(), token_hash).require(*READERS, "reviewer")
    secret = (LINK_PREFIX if is_link else "") + secrets.token_urlsafe(32)
    expires = db.now + (LINK_LIFE if is_link else SESSION_LIFE)
    db.execute(delete(SignIn).where(SignIn.expires <= db.now))
    db.add(SignIn(secret_hash=_hashed(secret), token_hash=token_hash, is_link=is_link, expires=expires))
    return secret


def make_link(db: Db, token: str) -> Link:
    """The secret is in the fragment, which reaches no log and which a link's preview does not spend."""
    return Link(path=f"/sign-in#{_grant(db, _hashed(token), is_link=True)}", expires=db.now + LINK_LIFE)


def begin(db: Db, typed: str) -> str:
    """Trade a token, or a link's secret, for a session's secret."""
    token_hash = _hashed(typed)
    if typed.startswith(LINK_PREFIX):
        link = db.get(SignIn, token_hash)
        if link is None or link.expires <= db.now:
            raise Unauthorized("this link has been used or has expired; `keepgate dashboard` makes another")
        db.delete(link)
        token_hash = link.token_hash
    return _grant(db, token_hash, is_link=False)


def resume(service: Service, secret: str) -> Caller:
    with service.connect() as connection:
        if token_hash := connection.scalar(_LIVE, {"secret": _hashed(secret), "now": service.clock()}):
            return holder_of(connection, token_hash)
    raise Unauthorized("sign in first")


def end(db: Db, secret: str) -> None:
    db.execute(delete(SignIn).where(SignIn.secret_hash == _hashed(secret)))


def form_token(secret: str) -> str:
    """What every form of this session must send back. Another site can read neither it nor the secret."""
    return _hashed(f"form {secret}")
