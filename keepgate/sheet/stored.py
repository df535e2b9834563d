"""From a staged sheet's bytes to its keys."""

from functools import lru_cache
from typing import Any

from msgspec import Raw, json

from keepgate.sheet import format_1
from keepgate.sheet.facts import DatasetTerms, TrainerFacts
from keepgate.structs import from_text


def stored_keys(canonical: bytes | str) -> dict[str, Any]:
    texts = from_text(canonical, dict[str, Raw])
    keys = {
        key: _facts(key, bytes(text)) if key in ("trainers", "terms") else json.decode(text)
        for key, text in texts.items()
    }
    if "trainers" in keys or not isinstance(keys.get("code"), dict):
        return keys
    # A sheet that was staged in the ledger's first format holds no facts.
    trainers = format_1.trainers(keys["code"], keys.get("metrics"))
    return keys | {"trainers": trainers, "terms": format_1.TERMS, "staged_in_format_1": True}


@lru_cache(maxsize=64)
def _facts(key: str, text: bytes) -> Any:
    """They are half of a sheet's bytes, and the same in most sheets, so each is read once."""
    if key == "terms":
        return DatasetTerms.model_validate_json(text)
    by_trainer = from_text(text, dict[str, Raw])
    return {name: TrainerFacts.model_validate_json(bytes(facts)) for name, facts in by_trainer.items()}
