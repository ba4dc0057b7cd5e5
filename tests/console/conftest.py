import socket
import threading
from contextlib import contextmanager

import httpx
import pandas as pd
import pytest
import uvicorn
from playwright.sync_api import expect

import wardround
from tests.encounters.made_up import TINY, ward
from tests.shortcuts import blank_figures, brief_fits
from wardround.console.guard import Access
from wardround.console.server import make_app
from wardround.simulators.hospital.mimic_files import write_hospital

MARKUP = "<img src=x onerror=alert(1)>"


def signed_in(app, token):
    async def with_the_token(scope, receive, send):
        headers = [*scope.get("headers", ()), (b"authorization", f"Bearer {token}".encode())]
        await app(scope | {"headers": headers}, receive, send)

    return with_the_token


@contextmanager
def serving(folder, token=None, host="127.0.0.1", port=0, **options):
    """Unless the test chooses the `token`, every visitor is taken to have it."""
    access = Access(host, token) if token else Access(host)
    app = make_app(folder, access, "cpu", **options)
    listener = socket.create_server(("127.0.0.1", port))
    server = uvicorn.Server(
        uvicorn.Config(app if token else signed_in(app, access.token), log_level="error", ws="none")
    )
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="session")
@blank_figures()
@brief_fits()
def folder(tmp_path_factory):
    """Both studies, with small models. One diagnosis has markup for a name."""
    root = tmp_path_factory.mktemp("console")
    write_hospital(root / "raw", 220, seed=5)
    tiny = {"preset": "quick", "layers": 1, "width": 16, "epochs": 4, "true_stays": 2, "cross_fit_folds": 1}
    wardround.sepsis_study(root / "raw", root / "sepsis", models=["medt", "bc", "guided", "cql"], **tiny)
    codes = ward(300).assign(description=lambda rows: rows["code"].replace({"03": MARKUP}))
    leak = codes.query("died == 1").drop_duplicates("encounter_id")
    leak = leak.assign(
        kind="procedure", code="Z51", description="Palliative care", value=None, hours=leak["stay_hours"]
    )
    codes = pd.concat([codes, leak]).astype({"value": float})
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


@pytest.fixture
def problems():
    found = []
    yield found
    assert not found


@pytest.fixture
def page(browser, address, problems):
    """It fails the test on any console error but a refused request, and on any request to another host."""
    page = browser.new_page(base_url=address, viewport={"width": 1366, "height": 768})
    expect.set_options(timeout=20_000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "console",
        lambda message: (
            message.type == "error" and "Failed to load" not in message.text and problems.append(message.text)
        ),
    )
    page.route(
        lambda url: not url.startswith(("http://127.0.0.1:", "http://ward.test:")),
        lambda route: (problems.append(route.request.url), route.abort()),
    )
    yield page
    page.close()
