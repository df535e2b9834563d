"""The commented sheets that `sheet new` writes."""

import os
import re
import shlex
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import yaml

from keepgate.sheet.datasets import TEXT
from keepgate.sheet.parse import parse_sheet

NEEDS_A_GPU = re.compile(rb"\b(torch|jax|cupy|tensorflow)\b")


def new_sheet(name: str = "my-first-sheet", dataset: str = "text", device: str = "cuda") -> str:
    return _filled("template.yaml", name=name, dataset=dataset, device=device)


def new_code_sheet(
    name: str, dataset: Mapping[str, Any], device: str | None, folder: Path, home: Path
) -> str:
    """Against the best baseline of a dataset as the API shows it. The sheet will lie in `home`."""
    terms = dataset["manifest"].get("terms") or TEXT.model_dump()
    metric, baselines = terms["main"], dataset["baselines"]
    best = min if terms["metrics"][metric]["better"] == "lower" else max
    baseline = best(baselines, key=lambda each: baselines[each][metric])
    scripts = sorted(folder.glob("*.py"))
    uses_gpu = any(NEEDS_A_GPU.search(script.read_bytes()) for script in scripts)
    return _filled(
        "template_code.yaml",
        name=name,
        question=f"Does this code beat the {baseline} baseline on {metric}?",
        folder=_path_from(home, folder),
        train=_command("train", scripts),
        predict=_command("predict", scripts),
        dataset=dataset["name"],
        device=device or ("cuda" if uses_gpu else "host"),
        baseline=baseline,
        metric=metric,
    )


def _path_from(home: Path, folder: Path) -> str:
    # From a linked folder, `..` leads to the parent of the real one.
    path = os.path.relpath(folder.parent.resolve() / folder.name, home.resolve())
    return f"./{path}" if path.startswith("~") else path


def _command(verb: str, scripts: list[Path]) -> str:
    named = sorted((script.name for script in scripts if verb in script.stem.lower()), key=len)
    return shlex.join(["python", named[0] if named else f"{verb}.py"])


def _filled(template: str, **given: str) -> str:
    scalars = {key: _scalar(text) for key, text in given.items()}
    sheet = Template(files(__package__).joinpath(template).read_text(encoding="utf-8")).substitute(scalars)
    parse_sheet(sheet, "the new sheet")
    return sheet


def _scalar(text: str) -> str:
    """Quoted only if YAML needs it."""
    return yaml.safe_dump(text, allow_unicode=True, width=2**30).removesuffix("...\n").rstrip("\n")
