"""What a report says of the data that it came from."""

from pathlib import Path

from wardround.files.outputs import file_checksum
from wardround.sources.layout import Source
from wardround.sources.scanning import raw_checksum


def of_raw_files(source: Source, folder: Path) -> dict[str, str]:
    files = [*(file for _, file in source.files), *source.dictionaries]
    return {file.path.relative_to(folder).as_posix(): raw_checksum(file.path) for file in files}


def of_table(path: Path | None, stored_as: str, fingerprint: str) -> dict[str, str]:
    """Of a file, of the one that a folder has it `stored_as`, or else of a frame."""
    if path is None:
        return {"the DataFrame's rows": fingerprint}
    file = path / stored_as if path.is_dir() else path
    return {file.name: file_checksum(file)}
