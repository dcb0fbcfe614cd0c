"""The base of everything that is stored in the lake or sent as a message."""

import secrets
from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, StringConstraints

# These become path segments and SQL names, so nothing that could escape either is allowed.
Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,62}$")]
RawName = Annotated[str, StringConstraints(pattern=r"^\w+$", max_length=200)]
RequestId = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_+-]{0,199}$")]


class Record(BaseModel):
    """An immutable value. Unknown fields are ignored, so an older function reads a newer record."""

    model_config = ConfigDict(
        frozen=True, defer_build=True, populate_by_name=True, ser_json_inf_nan="strings"
    )

    def encode(self) -> bytes:
        """One line of JSON."""
        return self.model_dump_json(by_alias=True).encode() + b"\n"

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


def now() -> datetime:
    return datetime.now(UTC)


def new_run_id() -> str:
    return f"{now():%Y%m%dT%H%M%S}-{secrets.token_hex(4)}"
