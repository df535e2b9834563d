"""What an operator can set, as KEEPGATE_* variables."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from keepgate.errors import KeepgateError
from keepgate.home import DEFAULT_HOME, whole_path

DAY = 24 * 3600


def _bucket_url(url: str) -> str:
    if not re.fullmatch(r"s3://[\w.-]+(/[^?#]*)?", url.strip()):
        raise ValueError("it must be s3://BUCKET or s3://BUCKET/PREFIX; the server goes in AWS_ENDPOINT_URL")
    return url.strip()


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KEEPGATE_", env_ignore_empty=True, allow_inf_nan=False)

    home: Annotated[Path, AfterValidator(whole_path)] = DEFAULT_HOME
    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    blob_url: Annotated[str, AfterValidator(_bucket_url)] | None = None
    notify: str = Field("", repr=False, description="Apprise URLs, with spaces between them.")
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    lease_seconds: float = Field(30, gt=0, le=DAY)
    sweep_seconds: float = Field(2, gt=0, le=DAY)
    release_seconds: float = Field(7 * DAY, gt=0, le=365 * DAY)
    idle_seconds: float = Field(300, gt=0, le=365 * DAY)
    stall_seconds: float = Field(1800, gt=0, le=365 * DAY)
    max_pods: int = Field(4, ge=0)
    max_usd_per_hour: Decimal = Field(Decimal(8), ge=0)
    max_upload_bytes: int = Field(2**34, gt=0)


def load_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        problems = (f"KEEPGATE_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors())
        raise KeepgateError("\n".join(problems)) from None
