"""What is wrong with a sheet, gathered so that it can all be shown at once."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from keepgate.errors import KeepgateError
from keepgate.sheet.limits import MAX_PROBLEMS
from keepgate.wording import printable


class Problem(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    file: str
    line: int | None
    key: str
    message: str
    suggestion: str | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        said = ": ".join(part for part in (place, self.key, self.message) if part)
        return printable(f"{said}; {self.suggestion}" if self.suggestion else said)


class SheetError(KeepgateError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: problem.line or 0)
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems]
        if len(lines) >= MAX_PROBLEMS:
            lines.append(f"only the first {MAX_PROBLEMS} problems are shown")
        return "\n".join(lines)
