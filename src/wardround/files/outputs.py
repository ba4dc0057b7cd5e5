"""Stored folders and result files. Nothing looks complete until it is."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.files.errors import WardroundError

MANIFEST = "wardround.json"
FORMAT_VERSION = 1
_UNFINISHED = ".wardround-unfinished-"


@dataclass
class Draft:
    """A folder being written: put files under `path`, and what describes them in `manifest`."""

    path: Path
    manifest: dict[str, Any] = field(default_factory=dict)


@contextmanager
def stored_folder(folder: Path, kind: str) -> Iterator[Draft]:
    """Publish a draft as `folder` once the block ends well. Until then earlier output stays as it was."""
    earlier = _earlier_files(folder, kind)
    new_folders = [each for each in (folder, *folder.parents) if not each.exists()]
    draft = Draft(folder / f"{_UNFINISHED}{uuid.uuid4().hex}")
    try:
        draft.path.mkdir(parents=True)
        yield draft
        _publish(draft, folder, kind, earlier)
    except OSError as error:
        raise WardroundError(f"{folder} cannot be written: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(draft.path, ignore_errors=True)
        for made in new_folders:
            with suppress(OSError):
                made.rmdir()


@contextmanager
def claim_folder(folder: Path, kind: str) -> Iterator[None]:
    """Make a folder ours, for work that is stored in it bit by bit. If nothing is, the claim is given up."""
    _earlier_files(folder, kind)
    is_new = not folder.exists()
    if not (folder / MANIFEST).exists():
        with stored_folder(folder, kind):
            pass
    try:
        yield
    except WardroundError:
        if [entry.name for entry in folder.iterdir()] == [MANIFEST]:
            (folder / MANIFEST).unlink()
            if is_new:
                folder.rmdir()
        raise


def _earlier_files(folder: Path, kind: str) -> list[str]:
    if (folder / MANIFEST).exists():
        return list(read_manifest(folder, kind, "Choose another folder for the output.")["files"])
    if folder.is_file() or any(not entry.name.startswith(_UNFINISHED) for entry in folder.glob("*")):
        raise WardroundError(
            f"{folder} already holds something that wardround did not write. Choose a new or empty folder."
        )
    return []


def _publish(draft: Draft, folder: Path, kind: str, earlier: list[str]) -> None:
    names = sorted(entry.name for entry in draft.path.iterdir())
    manifest = {"kind": kind, "format_version": FORMAT_VERSION, "files": names, **draft.manifest}
    (draft.path / MANIFEST).write_text(json.dumps(manifest, indent=1, allow_nan=False), encoding="utf-8")
    # The manifest leaves first and arrives last, so a mix of old and new files never opens.
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name != MANIFEST):
        if entry.name in (MANIFEST, *earlier, *names):
            entry.rename(draft.path / f"replaced-{entry.name}")
    for name in (*names, MANIFEST):
        (draft.path / name).rename(folder / name)


def stored_kind(folder: Path) -> str | None:
    """What wardround stored in the folder, if anything."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads((folder / MANIFEST).read_text(encoding="utf-8"))["kind"])
    return None


def read_manifest(folder: Path, kind: str, remedy: str) -> dict[str, Any]:
    """The manifest of a stored folder of this kind; `remedy` is advice for any other folder."""
    path = folder / MANIFEST
    if not path.is_file():
        problem = f"is not a wardround {kind}: it has no {MANIFEST}" if folder.exists() else "does not exist"
        raise WardroundError(f"{folder} {problem}. {remedy}")
    try:
        manifest: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        found, version, _ = manifest["kind"], int(manifest["format_version"]), manifest["files"]
    except (ValueError, KeyError, TypeError):
        raise WardroundError(f"{path} is damaged. Restore it, or make the {kind} again.") from None
    if found != kind:
        raise WardroundError(f"{folder} holds a {found}, not a {kind}. {remedy}")
    if version > FORMAT_VERSION:
        raise WardroundError(
            f"{folder} has format version {version}, and this wardround reads up to {FORMAT_VERSION}. "
            "Upgrade wardround."
        )
    return manifest


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """With no cell that a spreadsheet would run as a formula."""
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool", "datetime"]):
        safe[name] = safe[name].map(_as_text)
    with whole_file(path) as unfinished:
        safe.to_csv(unfinished, index=False)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """As CSV or as Parquet, by the file's name."""
    if path.suffix.lower() == ".csv":
        write_csv(table, path)
        return
    with whole_file(path) as unfinished:
        table.to_parquet(unfinished, index=False)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a file to write, which takes the place of `path` once the block ends well."""
    unfinished = path.parent / f"{_UNFINISHED}{uuid.uuid4().hex}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield unfinished
        unfinished.replace(path)
    except OSError as error:
        raise WardroundError(f"{path} cannot be written: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            unfinished.unlink()


def _as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula and not cell[1:].isdigit() else cell
