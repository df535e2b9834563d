"""The commented sheet that `sheet new` writes."""

import json
import re
from importlib.resources import files
from string import Template

from keepgate.sheet.parse import parse_sheet


def new_sheet(name: str = "my-first-sheet", dataset: str = "text", device: str = "cuda") -> str:
    given = {"name": name, "dataset": dataset, "device": device}
    scalars = {
        key: text if re.fullmatch(r"\w[\w.-]*", text) else json.dumps(text) for key, text in given.items()
    }
    sheet = Template(files(__package__).joinpath("template.yaml").read_text(encoding="utf-8")).substitute(
        scalars
    )
    parse_sheet(sheet, "the new sheet")
    return sheet
