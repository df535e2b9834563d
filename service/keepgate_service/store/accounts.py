"""Who is calling: tokens and roles."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select

from keepgate.canonical import sha256_hex
from keepgate.entries.members import Role
from keepgate.ledger import SERVICE
from keepgate_service.context import Db
from keepgate_service.errors import Conflict, Forbidden, Unauthorized
from keepgate_service.models import Member

READERS: tuple[Role, ...] = ("owner", "lab", "viewer")

_HOLDERS = select(Member.token_hash, Member.name, Member.role, Member.added_by, Member.sheet).where(
    Member.revoked_at.is_(None)
)
_BY_TOKENS = _HOLDERS.where(Member.token_hash.in_(bindparam("hashes")))
# A statement with a list is written out anew each time.
_BY_TOKEN = _HOLDERS.where(Member.token_hash == bindparam("hash"))


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role
    added_by: str
    sheet: str | None

    def require(self, *roles: Role, sheet: str | None = None) -> None:
        """Refuse other roles. Where `sheet` is given, the reviewer invited to it is let in too."""
        if self.role in roles or (sheet is not None and sheet == self.sheet):
            return
        if self.sheet:
            raise Forbidden(f"this invitation is good only for reading and reviewing {self.sheet}")
        remedy = "ask the owner"
        if "owner" not in roles:
            remedy = f"the owner makes such a token with `keepgate member add NAME --role {roles[0]}`"
        raise Forbidden(
            f"this needs the role {' or '.join(roles)}, and {self.name} has the role {self.role}; {remedy}"
        )


def holders_of(connection: Connection, token_hashes: Iterable[str]) -> dict[str, Caller]:
    """By hash, for each of these tokens that is good."""
    hashes = list(token_hashes)
    if len(hashes) == 1:
        rows = connection.execute(_BY_TOKEN, {"hash": hashes[0]})
    else:
        rows = connection.execute(_BY_TOKENS, {"hashes": hashes})
    return {row.token_hash: Caller(row.name, row.role, row.added_by, row.sheet) for row in rows.all()}


def holder_of(connection: Connection, token_hash: str) -> Caller:
    return require_known(holders_of(connection, [token_hash]).get(token_hash))


def require_known(caller: Caller | None) -> Caller:
    if caller is None:
        raise Unauthorized("this token is unknown or was revoked; ask the owner for a new one")
    return caller


def issue_token(member: Member) -> str:
    token = f"kg_{secrets.token_urlsafe(32)}"
    member.token_hash = sha256_hex(token.encode())
    return token


def enrol(db: Db, name: str, role: Role, added_by: str, sheet: str | None = None) -> str:
    """Make a member and return its token, which is never shown again."""
    if name == SERVICE or db.scalar(select(Member.id).where(Member.name == name)):
        raise Conflict(
            f"the name {name} is taken, and the ledger keeps it for good; choose another", "name_taken"
        )
    member = Member(name=name, role=role, added_by=added_by, added_at=db.now, sheet=sheet)
    db.add(member)
    return issue_token(member)
