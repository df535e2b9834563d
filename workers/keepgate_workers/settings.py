"""What a worker is set up with, from options or KEEPGATE_ variables."""

import json
import socket
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

import psutil
from pydantic import (
    AfterValidator,
    ByteSize,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_core import PydanticKnownError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from keepgate.broker import embedded_url
from keepgate.errors import KeepgateError
from keepgate.home import DEFAULT_HOME, LOCAL_WORKER_FILE, whole_path
from keepgate.protocol import MAX_WAIT_SECONDS, Device, Id, Label


class ProgramSettings(BaseSettings):
    """How trainers that are not built in are run. `keepgate try` needs no more than these."""

    model_config = SettingsConfigDict(
        env_prefix="KEEPGATE_", env_ignore_empty=True, str_strip_whitespace=True, validate_default=True
    )

    home: Annotated[Path, AfterValidator(whole_path)] = DEFAULT_HOME
    commands: Annotated[list[str], NoDecode] = []
    pass_env: Annotated[list[str], NoDecode] = []
    """Variables to hand on to commands and labs' code. They are no part of any digest."""
    sandbox: Literal["bubblewrap", "user"] | None = None
    sandbox_paths: Annotated[list[Annotated[Path, AfterValidator(whole_path)]], NoDecode] = []
    """More of the machine that labs' code may read."""

    @field_validator("devices", "pass_env", mode="before", check_fields=False)
    @classmethod
    def _by_commas(cls, value: Any) -> Any:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("commands", "sandbox_paths", mode="before")
    @classmethod
    def _by_lines(cls, value: Any) -> Any:
        return [line for line in value.splitlines() if line.strip()] if isinstance(value, str) else value

    @field_validator("pass_env")
    @classmethod
    def _names_only(cls, names: list[str]) -> list[str]:
        for name in names:
            if not name.isidentifier():
                raise ValueError("give only names here, and set each variable in the worker's environment")
            if name.startswith("KEEPGATE_"):
                raise ValueError(f"{name} is the worker's own, and no trainer may see it")
        return names


class WorkerSettings(ProgramSettings):
    url: str | None = Field(None, description="the service's address")
    token: SecretStr = Field(description="a token from `keepgate member add NAME --role worker`")
    owner_key: str = Field("", description="the owner's public key, which `keepgate init` printed")
    broker_url: str | None = None
    devices: Annotated[list[Device], NoDecode] = []
    pod_name: Label = Field(default_factory=socket.gethostname)
    card: Label | None = None
    usd_per_hour: Decimal = Field(Decimal(0), ge=0, le=10_000, decimal_places=6)
    exit_when_idle: float | None = Field(None, ge=0)
    run_lab_code: bool = False
    time_limit: float = Field(86_400, gt=0)
    memory_limit: ByteSize = Field(
        default_factory=lambda: ByteSize(psutil.virtual_memory().total * 4 // 5), gt=0
    )
    output_limit: ByteSize = Field(ByteSize(32 * 2**30), gt=0)
    ask_seconds: float = Field(MAX_WAIT_SECONDS, gt=0, le=86_400)
    """The longest that one request waits for work. Lower it for a proxy that cuts a quiet request sooner."""
    cards_per_run: int = Field(1, ge=1)
    pod_id: Id | None = None
    """Set, with the next, for each of the workers that share a machine's cards."""
    pod_workers: int = Field(1, ge=1)
    snapshot_seconds: float = Field(60, gt=0)

    @field_validator("owner_key")
    @classmethod
    def _given_or_local(cls, key: str, known: ValidationInfo) -> str:
        """The key never comes from the service, since it is what the service's word is checked against."""
        local = known.data.get("home", Path()) / LOCAL_WORKER_FILE
        if not key and not local.exists():
            raise PydanticKnownError("missing")
        return key.lower() or str(json.loads(local.read_bytes())["owner_key"])

    def as_variables(self) -> dict[str, str]:
        """The environment that gives another worker these settings."""
        values = self.model_dump(exclude_none=True) | {"token": self.token.get_secret_value()}
        return {
            f"KEEPGATE_{name.upper()}": "\n".join(map(str, value)) if isinstance(value, list) else str(value)
            for name, value in values.items()
        }

    def broker(self) -> str | None:
        """A pod far from the lab need not reach the broker: it then finds work by asking."""
        if self.broker_url is None and (self.home / LOCAL_WORKER_FILE).exists():
            return embedded_url(self.home)
        return self.broker_url


def load_settings(**options: Any) -> WorkerSettings:
    return _load(WorkerSettings, options, "start a worker")


def load_program_settings(**options: Any) -> ProgramSettings:
    return _load(ProgramSettings, options, "run the trainer")


def _load[Settings: ProgramSettings](kind: type[Settings], options: dict[str, Any], purpose: str) -> Settings:
    """Options that were not given (None or empty) fall back on the environment."""
    try:
        return kind(**{key: value for key, value in options.items() if value not in (None, (), [])})
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            name = str(problem["loc"][0])
            if problem["type"] == "missing":
                problems.append(
                    f"set KEEPGATE_{name.upper()} to {WorkerSettings.model_fields[name].description}"
                )
            else:
                problems.append(f"{name} (KEEPGATE_{name.upper()}): {problem['msg']}")
        raise KeepgateError(f"cannot {purpose}: " + "; ".join(problems)) from None
