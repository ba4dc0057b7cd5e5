"""A protocol's file, and where in it a mistake is."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn, Self, TypeVar

from pydantic import BaseModel, ValidationError

from wardround.cohorts.protocol import sections
from wardround.files.errors import WardroundError, listed, nearest

READY = ("clovers", "classic")
_MOST_BYTES, _MOST_LINES = 50_000, 1000
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class ProtocolFile:
    name: str
    text: str

    @classmethod
    def open(cls, given: str | PathLike[str]) -> Self:
        path = Path(given)
        if str(given) in READY and not path.is_file():
            return cls(f"{given}.toml", (files(__package__) / "ready" / f"{given}.toml").read_text("utf-8"))
        if not path.is_file():
            raise WardroundError(
                f"{path} does not exist. Give a protocol's TOML file, or a ready one: {listed(READY)}."
            )
        if path.stat().st_size > _MOST_BYTES or path.read_bytes().count(b"\n") > _MOST_LINES:
            raise WardroundError(
                f"{path} is too long for a protocol: {_MOST_LINES:,} lines and {_MOST_BYTES:,} bytes at most."
            )
        return cls(path.name, path.read_text("utf-8-sig", errors="replace"))

    def values(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text)
        except tomllib.TOMLDecodeError as error:
            raise WardroundError(
                f"{self.name} cannot be read as TOML: {error}. Is every expression in quotes?"
            ) from None

    def checked(self, model: type[Model], values: object, within: Sequence[str] = ()) -> Model:
        try:
            return model.model_validate(values)
        except ValidationError as error:
            # A misspelt key is the likelier cause of any other fault.
            problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            keys = [*within, *(each for each in problem["loc"] if isinstance(each, str) and each != "[key]")]
            if problem["type"] == "extra_forbidden":
                models = [model, *(each for each in vars(sections).values() if hasattr(each, "model_fields"))]
                known = {name for each in models for name in each.model_fields} | {"follow_up_hours"}
                self.refuse(keys, f"there is no '{keys[-1]}' here.{nearest(keys[-1], known - {keys[-1]})}")
            self.refuse(keys, f"{'.'.join(keys)}: {problem['msg'].removeprefix('Value error, ')}.")

    def refuse(self, keys: Sequence[str], problem: str) -> NoReturn:
        raise WardroundError(f"{self.name}, line {self._line(keys)}: {problem}") from None

    def _line(self, keys: Sequence[str]) -> int:
        """tomllib keeps no places, so this is where the file first has the key, or else its table."""
        lines, last_whole = self.text.split("\n"), 0
        for count in range(1, len(lines) + 1):
            with suppress(tomllib.TOMLDecodeError):
                found: Any = tomllib.loads("\n".join(lines[:count]))
                for key in keys:
                    found = found.get(key) if isinstance(found, dict) else None
                if found is not None:
                    return last_whole + 1
                last_whole = count
        return self._line(keys[:-1])
