import socket
import threading
from contextlib import contextmanager

import httpx
import pandas as pd
import pytest
import uvicorn

import wardround
from tests.drawing import blank_figures
from tests.encounters.made_up import TINY, ward
from wardround.console.guard import Access
from wardround.console.server import make_app
from wardround.simulators.hospital.mimic_files import write_hospital

MARKUP = "<img src=x onerror=alert(1)>"


@contextmanager
def serving(folder, token=None):
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(make_app(folder, Access(token=token), "cpu"), log_level="error", ws="none"))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="session")
@blank_figures()
def folder(tmp_path_factory):
    """Both studies, with small models. One diagnosis has markup for a name."""
    root = tmp_path_factory.mktemp("console")
    write_hospital(root / "raw", 220, seed=5)
    tiny = {"preset": "quick", "layers": 1, "width": 16, "epochs": 4, "true_stays": 2, "cross_fit_folds": 1}
    wardround.sepsis_study(root / "raw", root / "sepsis", models=["medt", "bc", "guided", "cql"], **tiny)
    codes = ward(300).assign(description=lambda rows: rows["code"].replace({"03": MARKUP}))
    codes.to_parquet(root / "codes.parquet")
    wardround.encounters_study(
        root / "codes.parquet", root / "encounters", models=["transformer"], folds=1, **TINY | {"epochs": 15}
    )
    return root


@pytest.fixture(scope="session")
def address(folder):
    with serving(folder) as address:
        yield address


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="session")
def stay(folder):
    """A long held-out stay's rows."""
    steps = pd.read_parquet(folder / "sepsis/cohort/steps.parquet").query("split == 'test'")
    return steps[steps["stay_id"] == steps["stay_id"].mode()[0]].reset_index(drop=True)
