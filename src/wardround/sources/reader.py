"""What a source of records is, and finding the one that can read a folder."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

import pandas as pd

from wardround.files.discovery import discover
from wardround.sources.records import Records, Wanted
from wardround.sources.resources import Resources

Result = TypeVar("Result")
DISPOSITION_COLUMNS = ["source", "itemid", "label", "unit", "fate", "rows"]


class Reader:
    """A file or folder beside this one offers its readers as `READERS`."""

    name: str
    is_synthetic = False
    is_fallback: ClassVar[bool] = False
    """Whether it is given a folder that no reader recognises, to say what that lacks."""
    infection: Literal["culture", "antibiotics"] = "culture"
    """Its usual rule for suspected infection."""

    def __init__(
        self, folder: Path, *, reads_storetime: bool = False, wanted: Wanted | None = None, time_zone: str | None = None
    ) -> None:
        self.folder, self.reads_storetime, self.wanted, self.time_zone = (
            folder,
            reads_storetime,
            wanted or Wanted(),
            time_zone,
        )

    @property
    def version(self) -> str:
        """As the folder's name gives it, which is how PhysioNet's downloads are laid out."""
        return "".join(re.findall(r"\d+(?:\.\d+)+", self.folder.resolve().name)[-1:])

    @staticmethod
    def recognises(folder: Path) -> bool:
        return False

    @property
    def files(self) -> list[Path]:
        """Those that it reads."""
        return sorted(path for path in self.folder.rglob("*") if path.is_file())

    def records(self) -> Records:
        raise NotImplementedError

    def map(
        self, work: Callable[[Records], Result], scratch: Path, resources: Resources
    ) -> tuple[list[Result], pd.DataFrame]:
        """What `work` makes of each group of patients; and the disposition of every raw row.

        A source that is too large for memory has its own, and needs no `records`.
        """
        return [work(self.records())], pd.DataFrame(columns=DISPOSITION_COLUMNS)


def open_reader(folder: Path, **options: Any) -> Reader:
    """`options` are a reader's."""
    readers: list[type[Reader]] = sorted(discover("wardround.sources", "READERS"), key=lambda each: each.is_fallback)
    return next(each for each in readers if each.is_fallback or each.recognises(folder))(folder, **options)
