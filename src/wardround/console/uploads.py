"""A visitor's own file, and the limits on it."""

import io
from pathlib import PurePath
from typing import Annotated

from fastapi import Depends, Request

from wardround.files.errors import WardroundError
from wardround.files.frames import OwnTable
from wardround.files.reading import Form, Limits, read_file
from wardround.files.tables import Table

MOST_BYTES, MOST_ROWS, MOST_PATIENTS = 2_000_000, 5000, 50
_MOST_UNPACKED_BYTES = 25 * MOST_BYTES
_LIMITS = Limits(MOST_ROWS, text_bytes=_MOST_UNPACKED_BYTES, parquet_bytes=_MOST_UNPACKED_BYTES, remedy="Send less.")
FILE_BODY = {
    "requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
}


async def _content(request: Request) -> bytes:
    return await request.body()


Content = Annotated[bytes, Depends(_content)]


def uploaded_table(name: str, content: bytes, form: Form) -> Table:
    """Read in memory, and never written anywhere."""
    path = PurePath(name).name
    table = read_file(io.BytesIO(content), form, OwnTable(path), _LIMITS)
    if table.text(form.required[0]).nunique() > MOST_PATIENTS:
        raise WardroundError(f"{path} is over the limit of {MOST_PATIENTS} patients. Send fewer.")
    return table
