"""PhysioNet's open demos, which need no account."""

import shutil
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import quote
from urllib.request import urlopen

from wardround.files.errors import WardroundError, require_one_of
from wardround.files.folders import claim_folder
from wardround.files.outputs import file_checksum, whole_file
from wardround.files.progress import progress_bar

PHYSIONET = "https://physionet.org/files"
DEMOS = {
    "mimic-iii-demo": "mimiciii-demo/1.4",
    "mimic-iv-demo": "mimic-iv-demo/2.2",
    "eicu-demo": "eicu-crd-demo/2.0.1",
}
_SUMS, _SECONDS = "SHA256SUMS.txt", 60


def fetch(name: str, folder: Path, mirror: str | None) -> None:
    """Files that are already right are kept, so an interrupted download carries on."""
    release = f"{(mirror or PHYSIONET).rstrip('/')}/{DEMOS[require_one_of('demo', name, DEMOS)]}"
    with claim_folder(folder, f"download of {name}"):
        with whole_file(folder / _SUMS) as unfinished:
            _download(f"{release}/{_SUMS}", unfinished)
            sums = _read_sums(f"{release}/{_SUMS}", unfinished.read_text(encoding="utf-8", errors="replace"))
        with progress_bar(f"Fetching {name}", len(sums)) as advance:
            for done, (file, checksum) in enumerate(sums.items()):
                advance(done, file)
                if (folder / file).is_file() and file_checksum(folder / file) == checksum:
                    continue
                with whole_file(folder / file) as unfinished:
                    _download(address := f"{release}/{quote(file)}", unfinished)
                    if file_checksum(unfinished) != checksum:
                        raise WardroundError(f"{address} does not match its checksum. Run this again to retry it.")


def _read_sums(address: str, text: str) -> dict[str, str]:
    sums = {}
    for line in filter(None, text.splitlines()):
        checksum, _, file = line.partition(" ")
        path = PurePosixPath(file := file.strip().lstrip("*"))
        if len(checksum) != 64 or not path.name or path.is_absolute() or ".." in path.parts or {"\\", ":"} & set(file):
            raise WardroundError(f"{address} is no list of a release's files: it has the line '{line[:80]}'.")
        sums[file] = checksum.lower()
    if not sums:
        raise WardroundError(f"{address} lists no files. Try again later.")
    return sums


def _download(address: str, path: Path) -> None:
    with path.open("wb") as file:
        try:
            with urlopen(address, timeout=_SECONDS) as answer:
                shutil.copyfileobj(answer, file)
        except (OSError, HTTPException, ValueError) as error:
            raise WardroundError(f"{address} could not be fetched ({error}). Run this again to carry on.") from None
