"""Running a user's own Python file."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import util
from pathlib import Path
from types import ModuleType

import joblib

from wardround.files.errors import WardroundError


def import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise WardroundError(f"{path} does not exist. Check the path.")
    spec = util.spec_from_file_location(f"wardround_user_{path.stem}", path)
    if spec is None or spec.loader is None:
        raise WardroundError(f"{path} is not a Python file.")
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    with blaming_the_code(str(path)):
        # From its text, since cached bytecode can outlast a quick edit.
        exec(compile(path.read_bytes(), path.absolute(), "exec"), vars(module))
    return module


@contextmanager
def blaming_the_code(place: str) -> Iterator[None]:
    """`place` is the file, or words for a function that was given."""
    try:
        # Given n_jobs, scikit-learn would hand the rows to its processes in temporary files, which outlast a kill.
        with joblib.parallel_config(max_nbytes=None):
            yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}," for frame in frames if Path(frame.filename) == Path(place).absolute()]
        raise WardroundError(f"{place}{''.join(lines[-1:])} failed with {type(error).__name__}: {error}") from error
