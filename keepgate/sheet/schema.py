"""A JSON Schema for editors, made from the models that staging validates with."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from keepgate.numbers import UNSIGNED
from keepgate.sheet.document import Code, Document
from keepgate.sheet.parts import SECTIONS
from keepgate_kernels.trainers import TRAINERS


def json_schema() -> dict[str, Any]:
    models: list[type[BaseModel]] = [Document, Code, *(trainer.config for trainer in TRAINERS.values())]
    definitions = models_json_schema([(model, "validation") for model in models])[1]["$defs"]
    schema = definitions.pop(Document.__name__)
    schema["properties"]["trainer"]["anyOf"][1] = {"enum": list(TRAINERS)}
    schema["properties"]["trainer"]["anyOf"].append({"$ref": "#/$defs/Code"})
    settings = {name: definitions.pop(t.config.__name__)["properties"] for name, t in TRAINERS.items()}
    every_setting = {key: setting for own in settings.values() for key, setting in own.items()}
    either = [("bars", "outcomes"), ("arms", "grid"), *((key,) for key in schema["required"])]
    whole = [{"anyOf": [{"required": [key]} for key in keys]} for keys in either]
    # A sheet that extends another needs only its name, and removes a key with a null.
    schema["required"], inherits = ["name"], {"required": ["extends"]}
    schema["allOf"] = [{"if": inherits, "else": {"allOf": whole}}]
    for key in ("let", *SECTIONS):
        rules = schema["properties"][key]
        rules["additionalProperties"] = {"anyOf": [rules["additionalProperties"], {"type": "null"}]}
        rules["type"] = ["object", "null"]
    for name, own in settings.items():
        # An arm may name another trainer, whose settings may then be shared too.
        definitions[name] = _only(every_setting | own)
        arm = _only(every_setting | own | {"trainer": {"enum": list(TRAINERS)}})
        grid = _only({key: {"type": "array", "items": one} for key, one in (every_setting | own).items()})
        keys = {"config": {"$ref": f"#/$defs/{name}"}, "arms": {"additionalProperties": arm}, "grid": grid}
        schema["allOf"].append(
            {
                "if": {"properties": {"trainer": {"const": name}}, "required": ["trainer"]},
                "then": {"properties": keys},
            }
        )
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Keepgate sheet"}
    return {**_as_editors_read({**schema, "$defs": definitions}), **header}


def _only(properties: dict[str, Any]) -> dict[str, Any]:
    """These settings, and dotted keys that set a part of one."""
    dotted: dict[str, Any] = {rf"^({'|'.join(properties)})\.": {}}
    return {
        "type": ["object", "null"],
        "properties": properties,
        "patternProperties": dotted,
        "additionalProperties": False,
    }


def _as_editors_read(schema: Any) -> Any:
    """An editor types scalars by YAML's rules: to it `noise: 24` is a number, and `14_287` is text."""
    if isinstance(schema, list):
        return [_as_editors_read(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _as_editors_read(part) for key, part in schema.items()}
    if schema.get("type") == "string" and not schema.keys() & {"enum", "pattern"}:
        return schema | {"type": ["string", "number", "boolean"]}
    if schema.get("type") == "integer" and "const" not in schema:
        return schema | {"type": ["integer", "string"], "pattern": f"^{UNSIGNED}$"}
    return schema
