"""Types that requests and answers share."""

from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, PlainSerializer, StringConstraints

from keepgate.canonical import decimal_text

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"
MAX_ID = 2**31 - 1
# PostgreSQL cannot store a NUL, and no one types one.
NO_NUL = r"^[^\x00]*$"

Name = Annotated[str, StringConstraints(max_length=64, pattern=NAME_PATTERN)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=10_000, pattern=NO_NUL)]
FilledText = Annotated[Text, StringConstraints(min_length=1)]
Phrase = Annotated[str, StringConstraints(max_length=1024, pattern=NO_NUL)]
Usd = Annotated[Decimal, PlainSerializer(decimal_text, return_type=str, when_used="json")]
MaybeVerdict = Annotated[str | None, AfterValidator(lambda verdict: verdict or None)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Answer(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Reason(Body):
    reason: Text | None = None


class Passphrase(Body):
    passphrase: Phrase
