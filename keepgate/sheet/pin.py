"""From a draft to the sheet that is stored: every default filled in, and the dataset pinned."""

from collections.abc import Mapping
from dataclasses import dataclass

from keepgate.canonical import canonical_json
from keepgate.rules.results import Scores
from keepgate.sheet.arms import Setup, factored, plain
from keepgate.sheet.model import Sheet, load_sheet
from keepgate.sheet.parse import Draft, check_checkpoints
from keepgate_kernels.trainers import TRAINERS


@dataclass(frozen=True)
class DatasetFacts:
    digest: str
    vocabulary: int
    training_rows: int
    panel_rows: int
    baselines: Mapping[str, Scores]
    """On the development panel."""


def pin(draft: Draft, dataset: DatasetFacts) -> Sheet:
    setups = resolved(draft, dataset.vocabulary, dataset.training_rows)
    return sealed(draft, setups, dataset.digest)


def resolved(draft: Draft, vocabulary: int, training_rows: int) -> dict[str, Setup]:
    """Each arm's setup, with the defaults that depend on the dataset."""
    source, setups = draft.source(), {}
    for arm in map(draft.arm, draft.arms):
        config = arm.config
        if not draft.is_command:
            try:
                config = plain(TRAINERS[arm.trainer].config(**config).resolve(vocabulary, training_rows))
            except ValueError as error:
                message, _, suggestion = str(error).partition("; ")
                source.complain(source.at("arms", arm.name), message, suggestion or "use another dataset")
        setups[arm.name] = Setup(arm.trainer, config)
    source.raise_problems()
    return setups


def sealed(draft: Draft, setups: Mapping[str, Setup], dataset_digest: str) -> Sheet:
    source = draft.source()
    last_step = max(setup.config["batches"] for setup in setups.values())
    check_checkpoints(source, draft.checkpoints, last_step)
    source.raise_problems()
    pins = {
        "dataset_digest": dataset_digest,
        "checkpoints": [step for step in draft.checkpoints if step < last_step],
    }
    return load_sheet(canonical_json(draft.model_dump() | factored(draft.trainer, setups) | pins))
