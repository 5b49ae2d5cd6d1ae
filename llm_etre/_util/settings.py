"""Checked reading of the TOML files that users write."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from llm_etre._util.files import read_text
from llm_etre.errors import InputError, unknown


class Settings(BaseModel):
    """A frozen table in which an unknown key is an error that suggests the right one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        return data


S = TypeVar("S", bound=Settings)


def validate(kind: type[S], data: object, source: object = "") -> S:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        raise InputError(": ".join(str(part) for part in (source, key, message) if part)) from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def given(**values: Any) -> dict[str, Any]:
    """The values that were set."""
    return {key: value for key, value in values.items() if value is not None}
