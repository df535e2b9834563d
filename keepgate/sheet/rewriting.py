"""A file for a sheet whose own was not kept, as none was by release 0.1.0."""

import json
from typing import Any

import yaml

from keepgate.sheet.arms import Setup, factored, plain
from keepgate.sheet.document import Document
from keepgate.sheet.model import Sheet
from keepgate_kernels.trainers import TRAINERS


def rewritten(sheet: Sheet, vocabulary: int, training_rows: int) -> str:
    """Without what staging filled in, so that a changed copy has it worked out anew."""
    stored = json.loads(sheet.canonical)
    required = {name for facts in sheet.trainers.values() for name in facts.required_bars}
    stored["bars"] = {
        name: bar["rule"] if bar["arms"] == sheet.judged_arms else bar
        for name, bar in stored["bars"].items()
        if name not in required
    }
    if sheet.kind == "command":
        digest = sheet.code[sheet.trainer]
        stored["trainer"] = {"command": sheet.trainer, "digest": digest, "metrics": stored["metrics"]}
    else:
        chosen = {
            arm.name: Setup(arm.trainer, _chosen(arm.trainer, arm.config, vocabulary, training_rows))
            for arm in map(sheet.arm, sheet.arms)
        }
        stored |= factored(sheet.trainer, chosen)
    keys = {key: stored[key] for key in Document.model_fields if stored.get(key)}
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)


def _chosen(trainer: str, config: dict[str, Any], vocabulary: int, training_rows: int) -> dict[str, Any]:
    """The settings that are neither a default nor what the trainer would work out from the others."""
    schema = TRAINERS[trainer].config

    def resolved(settings: dict[str, Any]) -> dict[str, Any] | None:
        try:
            return plain(schema(**settings).resolve(vocabulary, training_rows))
        except ValueError:
            return None

    chosen, whole = dict(config), resolved(config)
    for key in config:
        others = {name: value for name, value in chosen.items() if name != key}
        if whole and resolved(others) == whole:
            chosen = others
    return chosen
