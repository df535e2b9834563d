"""Adding, inviting and revoking members."""

import secrets

from sqlalchemy import func, select

from keepgate.entries.members import MemberAdded, MemberRevoked, ReviewerInvited, Role, TokenReplaced
from keepgate_service.context import Db
from keepgate_service.errors import Conflict, Forbidden, NotFound
from keepgate_service.members.schemas import Credentials
from keepgate_service.models import Member
from keepgate_service.releases import gate
from keepgate_service.store import keys
from keepgate_service.store.accounts import Caller, enrol, issue_token
from keepgate_service.store.ledger import append
from keepgate_service.store.sheets import find_sheet


def find_member(db: Db, name: str) -> Member:
    member = db.scalar(select(Member).where(Member.name == name))
    if member is None:
        raise NotFound(f"there is no member named {name}; see `keepgate member list`")
    return member


def _may_issue(db: Db, caller: Caller, role: str, unlocked: keys.Unlocked | None) -> None:
    caller.require("owner")
    if unlocked:
        keys.still_current(db, unlocked)
    elif role in ("owner", "worker"):
        raise Forbidden(f"a token for the role {role} needs the owner's passphrase", "needs_passphrase")


def admit(db: Db, actor: str, name: str, role: Role) -> Credentials:
    token = enrol(db, name, role, actor)
    append(db, actor, None, MemberAdded(name=name, role=role))
    return Credentials(name=name, role=role, token=token, owner_key=keys.current(db).key)


def add_member(db: Db, caller: Caller, name: str, role: Role, unlocked: keys.Unlocked | None) -> Credentials:
    _may_issue(db, caller, role, unlocked)
    return admit(db, caller.name, name, role)


def replace_token(db: Db, caller: Caller, name: str, unlocked: keys.Unlocked | None) -> Credentials:
    """The old token ends at once. A revoked member is a member again."""
    member = find_member(db, name)
    _may_issue(db, caller, member.role, unlocked)
    append(db, caller.name, None, TokenReplaced(name=name))
    member.revoked_at = None
    return Credentials(name=name, role=member.role, token=issue_token(member), owner_key=keys.current(db).key)


def revoke_member(db: Db, caller: Caller, name: str) -> Member:
    caller.require("owner")
    member = find_member(db, name)
    if member.revoked_at is None:
        owners = select(func.count()).where(Member.role == "owner", Member.revoked_at.is_(None))
        if member.role == "owner" and db.scalar(owners) == 1:
            raise Conflict(f"{name} is the only owner; add another first, or replace its token", "last_owner")
        # A lab holds the tokens of the reviewers that it invited.
        invited = select(Member).filter_by(role="reviewer", added_by=name, revoked_at=None)
        for each in (member, *db.scalars(invited)):
            append(db, caller.name, None, MemberRevoked(name=each.name))
            each.revoked_at = db.now
    return member


def invite(db: Db, caller: Caller, sheet: str, name: str | None) -> Credentials:
    caller.require("lab")
    gate.check(gate.INVITE, gate.Case(db, find_sheet(db, sheet), caller))
    name = name or f"reviewer-{secrets.token_hex(4)}"
    token = enrol(db, name, "reviewer", caller.name, sheet)
    append(db, caller.name, sheet, ReviewerInvited(name=name))
    return Credentials(name=name, role="reviewer", token=token, owner_key=keys.current(db).key)
