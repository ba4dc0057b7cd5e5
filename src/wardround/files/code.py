"""A checksum of the code that makes a result, so that no result outlives a change in it."""

import hashlib
import re
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^ *from (wardround[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_DISCOVERY = re.compile(r'discover\("(wardround[\w.]*)"')
_DATA = ("*.csv", "*.sql")


@cache
def code_checksum(module: str) -> str:
    """Of one of our modules, of all that it imports of ours, and of the queries and item lists beside those."""
    files, waiting = set[Path](), [module]
    while waiting:
        if (path := _source(waiting.pop())) and path not in files:
            files.add(path)
            text = path.read_text(encoding="utf-8")
            for package in _DISCOVERY.findall(text):
                found = _ROOT.joinpath(*package.split(".")).rglob("*.py")
                waiting += [".".join(each.relative_to(_ROOT).with_suffix("").parts) for each in found]
            for parent, names in _IMPORT.findall(text):
                waiting += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    # A top package's subfolders may be of modules that are not imported.
    folders = {path.parent for path in files if len(path.relative_to(_ROOT).parts) > 3}
    files |= {each for folder in folders for pattern in _DATA for each in folder.rglob(pattern)}
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(_ROOT).as_posix() for path in files):
        digest.update(f"{name}\n{(_ROOT / name).read_text(encoding='utf-8')}".encode())
    return digest.hexdigest()


def _source(module: str) -> Path | None:
    path = _ROOT.joinpath(*module.split("."))
    return next((each for each in (path.with_suffix(".py"), path / "__init__.py") if each.is_file()), None)
