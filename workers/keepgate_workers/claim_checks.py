"""What a worker checks before it runs anything: that the claim is exactly what the owner signed."""

from collections.abc import Collection
from dataclasses import dataclass

from keepgate.canonical import sha256_hex
from keepgate.errors import KeepgateError
from keepgate.manifest import Manifest, read_manifest
from keepgate.protocol import Claim, TrainerOffer
from keepgate.sheet.model import Sheet, load_sheet
from keepgate.signing import Release, verified_release


class Refused(KeepgateError):
    """The claim asks for something that the owner did not sign, or that this worker is not."""


@dataclass(frozen=True)
class Signed:
    release: Release
    sheet: Sheet
    manifest: Manifest


def check_claim(
    claim: Claim, owner_key: str, devices: Collection[str], offers: Collection[TrainerOffer]
) -> Signed:
    """`offers` have the digest of each trainer as it is on this machine now."""
    release = verified_release(claim.release, claim.keys, owner_key)
    if claim.used_at > release.expires:
        raise Refused(f"the release of {release.sheet} expired before it was used")
    sheet, manifest = read_pinned(claim.sheet, release.digest, claim.manifest)
    if sheet.device not in devices:
        raise Refused(f"{sheet.name} runs on {sheet.device}, which this worker does not have")
    unclaimed = set(sheet.runs(release.nonce, release.seeds))
    for run in claim.runs:
        if (run.arm, run.seed) not in unclaimed:
            raise Refused(f"the release of {sheet.name} has no further run of arm {run.arm}, seed {run.seed}")
        unclaimed.remove((run.arm, run.seed))
        arm = sheet.arm(run.arm)
        if not any(offer.covers(sheet, arm.trainer) for offer in offers):
            raise Refused(f"this worker's {arm.trainer} is not the code that {sheet.name} pins")
        if arm.start and str(run.seed) not in release.starts.get(run.arm, {}):
            raise Refused(f"the release of {sheet.name} names no model for arm {run.arm} to start from")
    if claim.kind == "confirm":
        slices = (manifest.practice,) if sheet.rehearsal else manifest.sealed
        if not sheet.fresh or release.slice not in [split.file for split in slices if split]:
            raise Refused(f"the release of {sheet.name} reserves no slice of its dataset to confirm on")
    return Signed(release, sheet, manifest)


def read_pinned(sheet_text: str, digest: str, manifest_text: str) -> tuple[Sheet, Manifest]:
    """The sheet with this digest, and the manifest that it pins. That in turn pins each file."""
    if sha256_hex(sheet_text.encode()) != digest:
        raise Refused("the sheet is not the one that was released")
    sheet = load_sheet(sheet_text)
    if sha256_hex(manifest_text.encode()) != sheet.dataset_digest:
        raise Refused(f"the dataset is not the one that {sheet.name} pins")
    return sheet, read_manifest(manifest_text)
