"""What an operator can set, as KEEPGATE_* variables."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from keepgate.errors import KeepgateError
from keepgate.home import DEFAULT_HOME, whole_path

DAY = 24 * 3600


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KEEPGATE_", env_ignore_empty=True, allow_inf_nan=False)

    home: Annotated[Path, AfterValidator(whole_path)] = DEFAULT_HOME
    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    notify: str = Field("", repr=False, description="Apprise URLs, with spaces between them.")
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    lease_seconds: float = Field(30, gt=0, le=DAY)
    sweep_seconds: float = Field(2, gt=0, le=DAY)
    release_seconds: float = Field(7 * DAY, gt=0, le=365 * DAY)
    idle_seconds: float = Field(300, gt=0, le=365 * DAY)
    max_pods: int = Field(4, ge=0)
    max_usd_per_hour: Decimal = Field(Decimal(8), ge=0)
    max_upload_bytes: int = Field(2**30, gt=0)


def load_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        problems = (f"KEEPGATE_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors())
        raise KeepgateError("\n".join(problems)) from None
