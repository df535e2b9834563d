"""What a claim has cost so far. A run's share stands until its worker gives the true figure."""

from collections.abc import Iterable
from decimal import Decimal

from keepgate_service.context import Db
from keepgate_service.models import Attempt, Claim, Run, StagedSheet

FINEST_SECONDS = 0.25


def extend(db: Db, claim: Claim) -> None:
    """Renew a lease. No silence counts for more than a lease, so no jump of a clock is billed."""
    silence = (db.now - claim.renewed_at).total_seconds()
    lease = db.service.settings.lease_seconds
    # A worker that reports many times a second need not cost a write of its claim each time.
    if not 0 <= silence < min(FINEST_SECONDS, lease / 20):
        claim.seconds += min(max(0, silence), lease)
        claim.renewed_at = db.now


def _charge(accounts: Iterable[StagedSheet | Run], claim: Claim, before: float, seconds: float) -> None:
    usd_before, usd = (round(claim.usd_per_hour * Decimal(each) / 3600, 9) for each in (before, seconds))
    for account in accounts:
        account.seconds = round(account.seconds + seconds - before, 6)
        account.usd += usd - usd_before


def charge_attempt(sheet: StagedSheet, run: Run, attempt: Attempt, claim: Claim, seconds: float) -> None:
    """Make the attempt's cost that of `seconds`, in place of whatever it was."""
    _charge((sheet, run), claim, attempt.ending.get("seconds", 0), seconds)
    attempt.ending = attempt.ending | {"seconds": seconds}


def share_of(claim: Claim) -> float:
    return round(claim.seconds / claim.size, 6)


def charge_confirmation(sheet: StagedSheet, claim: Claim) -> None:
    _charge((sheet,), claim, claim.charged_seconds, claim.seconds)
    claim.charged_seconds = claim.seconds
