"""From a draft to the sheet that is stored: every default filled in, and the dataset pinned."""

import shlex
from collections.abc import Callable, Mapping

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.sheet.arms import Setup, factored, plain
from keepgate.sheet.datasets import DatasetFacts
from keepgate.sheet.document import Code
from keepgate.sheet.model import Sheet, load_sheet
from keepgate.sheet.parse import Draft
from keepgate.sheet.parts import RULE_GROUPS, CodePins, LabCode
from keepgate.sheet.steps import check_steps
from keepgate_kernels.settings import SettingError
from keepgate_kernels.trainers import TRAINERS

ProgramOf = Callable[[LabCode], str | None]


def pin(
    draft: Draft, dataset: DatasetFacts, code: CodePins | None = None, program_of: ProgramOf = lambda _: None
) -> Sheet:
    """`code` is what the lab's folder came to, and `program_of` gives its `LabCode.program`."""
    if draft.kind == "built_in" and dataset.vocabulary is None:
        source = draft.source()
        message = f"{draft.trainer} learns from tokens, and {draft.dataset} is no text"
        source.give_up(source.at("trainer").line, message, "use a lab's own code, or a dataset of text")
    code = draft.inherited_code or code
    draft = draft.on(dataset.terms)
    if draft.written_code:
        draft = _with_code(draft, draft.written_code, code, program_of)
    setups = resolved(draft, dataset.vocabulary or 0, dataset.training_rows)
    sheet = stored_sheet(draft, setups, dataset.digest)
    if sheet.kind == "built_in" and not dataset.has_tokenizer:
        _refuse_text_metrics(draft, sheet)
    return sheet


def _refuse_text_metrics(draft: Draft, sheet: Sheet) -> None:
    source = draft.source()
    lacking = {metric for arm in sheet.arms for metric in TRAINERS[sheet.arm(arm).trainer].text_metrics}
    for group in RULE_GROUPS:
        if found := lacking & {read.metric for arm in sheet.arms for read in sheet.reads(arm, group)}:
            message = f"`{min(found)}` needs a tokenizer, and {sheet.dataset} has only token ids"
            source.complain(
                source.at(group), message, "read another metric, or add the dataset with its tokenizer"
            )
    source.raise_problems()


def _with_code(draft: Draft, written: Code, pins: CodePins | None, program_of: ProgramOf) -> Draft:
    source = draft.source()
    if not pins or pins.weights.keys() != written.weights.keys():
        message = "the folder was not uploaded with the sheet"
        source.give_up(source.at("trainer").line, message, "stage it with `keepgate sheet stage FILE`")
    commands = {key: shlex.split(getattr(written, key)) for key in ("train", "predict")}
    code = LabCode.model_validate(pins.model_dump() | commands)
    digest = sha256_hex(canonical_json(code.model_dump(exclude={"program"})))
    code = code.model_copy(update={"program": program_of(code)})
    return draft.model_copy(update={"lab_code": code, "code": {draft.trainer: digest}})


def resolved(draft: Draft, vocabulary: int, training_rows: int) -> dict[str, Setup]:
    """Each arm's setup, with the defaults that depend on the dataset."""
    source, setups = draft.source(), {}
    for arm in map(draft.arm, draft.arms):
        config = arm.config
        if draft.kind == "built_in":
            try:
                config = plain(TRAINERS[arm.trainer].config(**config).resolve(vocabulary, training_rows))
            except SettingError as error:
                source.complain(source.at("arms", arm.name), error.problem, error.advice)
        setups[arm.name] = Setup(arm.trainer, config)
    source.raise_problems()
    return setups


def stored_sheet(draft: Draft, setups: Mapping[str, Setup], dataset_digest: str) -> Sheet:
    last_step = max(setup.config.get("batches", 0) for setup in setups.values())
    # The last step is scored and stored anyway, so listing it matters only to stop rules.
    checkpoints = [step for step in draft.checkpoints if draft.stops or step != last_step]
    pins = {
        "dataset_digest": dataset_digest,
        "checkpoints": checkpoints,
        "trainers": {name: facts.model_dump(exclude_defaults=True) for name, facts in draft.trainers.items()},
        "terms": draft.terms.model_dump(exclude_defaults=True),
    }
    keys = draft.model_dump(exclude={"staged_in_format_1"}) | factored(draft.trainer, setups) | pins
    sheet, source = load_sheet(canonical_json(keys)), draft.source()
    check_steps(source, sheet)
    source.raise_problems()
    return sheet
