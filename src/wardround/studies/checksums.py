"""What a report says of the data that it came from."""

from pathlib import Path

from wardround.files.outputs import file_checksum
from wardround.sources.raw.checksums import raw_checksum
from wardround.studies.jobs import Jobs


def of_raw_files(paths: list[Path], folder: Path, jobs: Jobs) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): raw_checksum(path, jobs.path / "finished") for path in paths}


def of_table(path: Path | None, stored_as: str, fingerprint: str) -> dict[str, str]:
    """Of a file, of the one that a folder has it `stored_as`, or else of a frame."""
    if path is None:
        return {"the DataFrame's rows": fingerprint}
    file = path / stored_as if path.is_dir() else path
    return {file.name: file_checksum(file)}
