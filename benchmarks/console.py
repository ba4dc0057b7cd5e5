"""How fast does the console answer, on a study of 20,000 stays with default-sized models?

python -m benchmarks.console --out DIR

The hospital's logs are repeated under new ids, and training is cut short, since neither changes the work of an answer.
"""

import argparse
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import wardround

STAYS, SIMULATED, QUESTIONS, USERS = 20_000, 500, 200, 20


def make_study(out):
    """A small study, whose patients are then copied."""
    logs = wardround.world_logs("hospital", stays=SIMULATED).drop(columns=["patient_id", "split"], errors="ignore")
    number = pd.factorize(logs["stay_id"])[0]
    splits = np.select([number < 150, number < 200], ["test", "validation"], "train")
    wardround.sepsis_study(logs.assign(split=splits, stay_id=number), out / "small", seeds=1, max_updates=5)
    study = shutil.copytree(out / "small", out / "large", dirs_exist_ok=True)
    for name in ("steps", "stays"):
        rows = pd.read_parquet(path := study / f"results/console/{name}.parquet")
        copies = [rows.assign(stay_id=f"{copy}-" + rows["stay_id"]) for copy in range(STAYS // (number.max() + 1))]
        pd.concat(copies, ignore_index=True).to_parquet(path)
    return study


@contextmanager
def console(study):
    command = [sys.executable, "-m", "wardround", "serve", study, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(word for word in server.stdout.readline().split() if word.startswith("http"))
        finally:
            server.terminate()


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), 1000 * (time.perf_counter() - started)


def open_list(browser, address):
    page = browser.new_page()
    _, taken = timed(lambda: (page.goto(address), page.wait_for_selector("#list a")))
    page.close()
    return taken


def measure_goals(client, questions, times):
    """Each decision is opened, as the page does, and then a goal is changed. No question is asked twice."""

    def ask(question):
        return timed(lambda: client.post("api/sepsis/recommendation", json=question).raise_for_status())[1]

    for users, some in ((1, questions[: QUESTIONS // 4]), (USERS, questions[QUESTIONS // 4 :])):
        with ThreadPoolExecutor(users) as pool:
            times[f"opening a decision, {users} at once"] = list(pool.map(ask, (each | {"goals": {}} for each in some)))
            times[f"a goal change, {users} at once"] = list(pool.map(ask, some))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    study, rng, times = make_study(parser.parse_args().out), np.random.default_rng(0), {}
    stays = pd.read_parquet(study / "results/console/stays.parquet")
    questions = [
        {"stay": stay, "step": int(rng.integers(steps)), "goals": {"cardiovascular": int(rng.choice([0, 2, 5]))}}
        for stay, steps in stays.sample(QUESTIONS, random_state=0)[["stay_id", "steps"]].to_numpy()
    ]
    with console(study) as link, httpx.Client(base_url=link.partition("?")[0], timeout=60, trust_env=False) as client:
        client.get(link)
        measure_goals(client, questions, times)
        for path in ("what-if", "why"):

            def ask(question, path=path):
                return timed(lambda: client.post(f"api/sepsis/{path}", json=question).raise_for_status().json())

            alone, times[path] = zip(*map(ask, questions), strict=True)
            with ThreadPoolExecutor(USERS) as pool:
                together, times[f"{path}, {USERS} users"] = zip(*pool.map(ask, questions), strict=True)
            print(
                f"{path}: {sum(a != b for a, b in zip(alone, together, strict=True))} answers differ with {USERS} users"
            )
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            times[f"the list of {len(stays):,}, in Chromium"] = [open_list(browser, link) for _ in range(20)]
    percentiles = {name: np.percentile(each, [50, 95]) for name, each in times.items()}
    print(pd.DataFrame(percentiles, index=["median ms", "95% ms"]).T.round().to_string())


if __name__ == "__main__":
    main()
