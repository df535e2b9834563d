from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from keepgate import signing
from keepgate.manifest import read_manifest
from keepgate.protocol import TrainerOffer
from keepgate_kernels.trainers import TRAINERS
from keepgate_workers.claim_checks import Refused, check_claim

CODE = {"discrete": TRAINERS["discrete"].code_digest}


def check(paper, claim, devices=("host",), code=CODE):
    offers = [TrainerOffer(name=name, code_digest=digest, most_runs=1) for name, digest in code.items()]
    return check_claim(claim, paper.owner_key, devices, offers)


def test_a_signed_claim_passes(paper):
    sheet = paper.sheet(seeds={"draw": 3})
    signed = check(paper, paper.claim(sheet))
    assert (signed.sheet.digest, signed.manifest) == (sheet.digest, read_manifest(paper.manifest))


def test_a_release_signed_by_another_key_is_refused(paper):
    claim = paper.claim(paper.sheet())
    forged = signing.sign(Ed25519PrivateKey.generate(), claim.release.release)
    claim.release = claim.release.model_copy(update={"signature": forged})
    with pytest.raises(signing.SignatureError):
        check(paper, claim)


def test_a_whole_chain_of_other_keys_is_refused(paper):
    with pytest.raises(signing.SignatureError):
        check(paper, type(paper)().claim(paper.sheet()))


def test_another_sheet_under_the_same_release_is_refused(paper):
    claim = paper.claim(paper.sheet())
    claim.sheet = paper.sheet(config={"batches": 201}).canonical.decode()
    with pytest.raises(Refused, match="not the one that was released"):
        check(paper, claim)


def test_another_dataset_is_refused(paper):
    claim = paper.claim(paper.sheet())
    claim.manifest = claim.manifest.replace(paper.manifest["training"]["file"], "5" * 64)
    with pytest.raises(Refused, match="dataset"):
        check(paper, claim)


@pytest.mark.parametrize("change", [{"seed": 3}, {"arm": "b"}, {"seed": 2}], ids=["seed", "arm", "twice"])
def test_a_run_that_the_sheet_does_not_list_is_refused(paper, change):
    claim = paper.claim(paper.sheet())
    claim.runs[0] = claim.runs[0].model_copy(update=change)
    with pytest.raises(Refused, match="no further run"):
        check(paper, claim)


def test_seeds_drawn_from_another_nonce_are_refused(paper):
    sheet = paper.sheet(seeds={"draw": 2})
    claim = paper.claim(sheet)
    claim.runs = paper.claim(sheet, nonce="6" * 64).runs
    with pytest.raises(Refused, match="no further run"):
        check(paper, claim)


def test_a_cuda_sheet_never_runs_on_the_host(paper):
    with pytest.raises(Refused, match="runs on cuda"):
        check(paper, paper.claim(paper.sheet(device="cuda")))


def test_other_code_is_refused(paper):
    with pytest.raises(Refused, match="not the code"):
        check(paper, paper.claim(paper.sheet()), code={"discrete": "7" * 64})


def test_an_expired_release_is_good_only_if_it_was_used_in_time(paper):
    claim = paper.claim(paper.sheet(), expires=datetime.now(UTC) - timedelta(hours=1))
    with pytest.raises(Refused, match="expired"):
        check(paper, claim)
    claim.used_at -= timedelta(hours=2)
    assert check(paper, claim).release == claim.release.release


def test_a_start_that_the_owner_did_not_sign_is_refused(paper):
    sheet = paper.sheet(config={"batches": 1, "start": {"sheet": "earlier", "arm": "a"}})
    with pytest.raises(Refused, match="to start from"):
        check(paper, paper.claim(sheet, starts={"a": {"1": "8" * 64}}))


def test_a_rehearsal_is_never_confirmed_on_a_sealed_slice(paper):
    sheet = paper.sheet(fresh={"again": "top1 > 0"})
    practice, sealed = (
        paper.claim(sheet, slice=split["file"]).model_copy(update={"kind": "confirm"})
        for split in (paper.manifest["practice"], paper.manifest["sealed"][0])
    )
    assert check(paper, practice).release.slice == paper.manifest["practice"]["file"]
    with pytest.raises(Refused, match="no slice"):
        check(paper, sealed)
