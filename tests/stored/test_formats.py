import tarfile
from pathlib import Path

import httpx
import numpy as np
import pytest

from tests.console.conftest import serving
from tests.stored.make import answers
from wardround.files.folders import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_what_was_stored_opens_and_answers_as_it_did(version, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{version}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    now = answers(tmp_path)
    with np.load(tmp_path / "answers.npz") as then:
        assert set(now) == set(then)
        for name in then:
            np.testing.assert_allclose(now[name], then[name], rtol=1e-3, atol=1e-4)
    with serving(tmp_path) as address, httpx.Client(base_url=address, trust_env=False) as client:
        stay = client.get("/api/sepsis/stays").json()["rows"][0]["stay_id"]
        assert len(client.post("/api/sepsis/recommendation", json={"stay": stay}).json()["opinions"]) == 3
        assert client.get("/api/encounters").json()["rows"]
