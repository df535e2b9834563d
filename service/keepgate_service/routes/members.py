"""Routes for members, their tokens and the owner's keys."""

from fastapi import APIRouter
from sqlalchemy import select

from keepgate_service import bootstrap
from keepgate_service.members import manage, schemas
from keepgate_service.members.schemas import Credentials, MemberView, NewKeys
from keepgate_service.models import Member
from keepgate_service.paging import Page, page
from keepgate_service.store import keys
from keepgate_service.store.accounts import READERS
from keepgate_service.web import Anyone, Lab, NameInPath, Owner, Paged, Reader, ServiceDep

router = APIRouter(prefix="/v1", tags=["members"])


@router.get("/me")
def get_me(service: ServiceDep, caller: Anyone) -> MemberView:
    """The member that this token belongs to."""
    with service.read() as db:
        return MemberView.model_validate(manage.find_member(db, caller.name))


@router.get("/members")
def list_members(service: ServiceDep, _: Reader, paging: Paged) -> Page[MemberView]:
    """The members, revoked ones included."""
    with service.read() as db:
        rows, cursor = page(db, select(Member), Member.id, paging)
        return Page(items=[MemberView.model_validate(row) for row in rows], next_cursor=cursor)


@router.post("/members", status_code=201)
def add_member(service: ServiceDep, caller: Owner, body: schemas.NewMember) -> Credentials:
    """Add a member and answer with its token. An owner or a worker needs the passphrase."""
    unlocked = keys.unlock(service, caller, body.passphrase) if body.passphrase else None
    with service.write() as db:
        return manage.add_member(db, caller, body.name, body.role, unlocked)


@router.delete("/members/{name}")
def revoke_member(service: ServiceDep, caller: Owner, name: NameInPath) -> MemberView:
    """End a member's token at once."""
    with service.write() as db:
        return MemberView.model_validate(manage.revoke_member(db, caller, name))


@router.post("/members/{name}/token")
def replace_token(
    service: ServiceDep, caller: Owner, name: NameInPath, body: schemas.MaybePassphrase | None = None
) -> Credentials:
    """Give a member a new token, and end the old one."""
    unlocked = keys.unlock(service, caller, body.passphrase) if body and body.passphrase else None
    with service.write() as db:
        credentials = manage.replace_token(db, caller, name, unlocked)
    if name == bootstrap.LOCAL_WORKER:
        bootstrap.save_local_worker(service.settings, credentials)
    return credentials


@router.post("/sheets/{name}/invites", status_code=201)
def invite_reviewer(
    service: ServiceDep, caller: Lab, name: NameInPath, body: schemas.Invitation | None = None
) -> Credentials:
    """Make a token that can read and review this sheet only."""
    with service.write() as db:
        return manage.invite(db, caller, name, body.name if body else None)


@router.get("/keys")
def get_keys(service: ServiceDep, caller: Anyone) -> schemas.KeyChain:
    """The owner's current public key, and the chain of keys that leads to it."""
    caller.require(*READERS, "worker")
    with service.read() as db:
        chain = keys.chain(db)
    return schemas.KeyChain(owner_key=chain[-1].keys.key, chain=chain)


@router.post("/keys/change")
def change_passphrase(service: ServiceDep, caller: Owner, body: schemas.PassphraseChange) -> NewKeys:
    """Replace the owner's passphrase, and with it the signing key."""
    unlocked = keys.unlock(service, caller, body.passphrase)
    new = keys.new_key(body.new_passphrase)
    with service.write() as db:
        return NewKeys(owner_key=keys.replace_keys(db, unlocked, new).key)


@router.post("/keys/recover")
def recover_passphrase(service: ServiceDep, caller: Owner, body: schemas.Recovery) -> NewKeys:
    """Set a new passphrase with the recovery code, which is then replaced too."""
    unlocked = keys.unlock(service, caller, body.recovery_code, recovery=True)
    new = keys.new_key(body.new_passphrase)
    code, recovery = keys.new_recovery()
    with service.write() as db:
        return NewKeys(owner_key=keys.replace_keys(db, unlocked, new, recovery).key, recovery_code=code)
