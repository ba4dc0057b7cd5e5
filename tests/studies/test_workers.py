"""Jobs in other processes, and on a real scheduler with two workers on loopback."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from functools import partial

import pandas as pd
import pytest
from distributed import Client, LocalCluster

import wardround
from tests.encounters.made_up import TINY as TINY_CODES
from tests.encounters.made_up import ward
from tests.shortcuts import blank_figures
from tests.tables import TINY, own_table
from wardround.studies.jobs import Jobs
from wardround.studies.workers import Workers

STUDY = TINY | {"preset": "quick", "models": ["medt", "bc"], "max_updates": 40, "patience": 99}


@pytest.fixture(scope="module", autouse=True)
def undrawn():
    with blank_figures():
        yield


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options, scheduler_kwargs={"dashboard": False}) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return wardround.sepsis_study(own_table(120), tmp_path_factory.mktemp("local"), jobs=1, **STUDY)


def assert_same(study, local):
    for name, path in local.models.items():
        assert (study.models[name] / "arrays.safetensors").read_bytes() == (path / "arrays.safetensors").read_bytes()
    assert (study.path / "report.html").read_text() == (local.path / "report.html").read_text()


def test_processes_give_the_same_study_and_pass_on_warnings(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.warns(wardround.WardroundWarning, match="too few to learn from"):
        study = wardround.sepsis_study(own_table(120), "study", jobs=2, **STUDY)
    assert_same(study, local)
    assert (set(study.ran), study.reused) == (set(local.ran), ())
    assert wardround.sepsis_study(own_table(120), "study", jobs=2, **STUDY).ran == ()


def test_a_process_that_has_grown_is_replaced_without_a_word(tmp_path, recwarn):
    def grow():
        vars(os).setdefault("ballast", []).append(b"x" * 350_000_000)
        # joblib looks at a process's size once a second.
        time.sleep(1.1)
        return {"process": pd.DataFrame({"id": [os.getpid()]})}

    jobs = Jobs(tmp_path)
    tasks = [partial(jobs.tables, f"job{number}", {}, grow) for number in range(5)]
    Workers(processes=2).finish(jobs, None, tasks)
    assert len({task()["process"]["id"][0] for task in tasks}) > 2
    assert not recwarn.list


def test_a_killed_worker_costs_only_its_job(client, local, tmp_path):
    workers, seen = client.run(os.getpid), {}

    def kill_one_mid_job():
        while not (finished := list(tmp_path.glob("finished/models/*.json"))):
            time.sleep(0.01)
        seen.update({path: path.stat().st_mtime_ns for path in finished})
        while not (busy := [address for address, tasks in client.processing().items() if tasks]):
            time.sleep(0.01)
        os.kill(workers[busy[0]], signal.SIGKILL)

    killer = threading.Thread(target=kill_one_mid_job, daemon=True)
    killer.start()
    assert_same(wardround.sepsis_study(own_table(120), tmp_path, cluster=client.scheduler.address, **STUDY), local)
    killer.join()
    assert set(client.run(os.getpid).values()) != set(workers.values())
    assert seen == {path: path.stat().st_mtime_ns for path in seen}


def test_a_search_and_an_encounter_study_run_on_a_client(client, tmp_path):
    search = {
        "data": ward(150),
        "task": "mortality",
        "model": "shallow",
        "trials": 6,
        "epochs": 2,
        "learn_links": False,
    }
    there = wardround.encounters_search(**search, out=tmp_path / "there", cluster=client)
    pd.testing.assert_frame_equal(there.trials, wardround.encounters_search(**search, out=tmp_path / "here").trials)
    assert there.trials["learning_rate"].nunique() == 6

    study = TINY_CODES | {"models": ["transformer"], "tasks": ["medications"], "folds": 1}
    there = wardround.encounters_study(ward(150), tmp_path / "far", cluster=client, **study)
    here = wardround.encounters_study(ward(150), tmp_path / "near", **study)
    pd.testing.assert_frame_equal(there.evaluation.scores, here.evaluation.scores)


def test_a_workers_refusal_reaches_the_user(client, tmp_path):
    table = own_table(120).drop(columns="acuity_pain")
    with pytest.raises(wardround.WardroundError, match="gives medt no goals"):
        wardround.sepsis_study(table, tmp_path, cluster=client, **STUDY)


def test_wrong_workers_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("wardround.studies.workers._SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        for options, words in (
            ({"cluster": address}, "No Dask scheduler answers"),
            ({"cluster": address, "jobs": 2}, "Leave out either"),
            ({"jobs": 0}, "from 1 to"),
        ):
            with pytest.raises(wardround.WardroundError, match=words):
                wardround.sepsis_study(own_table(), tmp_path / "study", **options)
    assert not (tmp_path / "study").exists()


def test_a_cluster_whose_workers_have_gone_is_not_waited_for(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("wardround.studies.workers._SECONDS_TO_CONNECT", 0.3)
    monkeypatch.setattr("wardround.studies.workers._SECONDS_WITHOUT_WORKERS", 1)
    options = {
        "n_workers": 1,
        "processes": False,
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    jobs = Jobs(tmp_path)
    with LocalCluster(**options, scheduler_kwargs={"dashboard": False}) as cluster, Client(cluster) as client:
        monkeypatch.setattr(client, "submit", partial(client.submit, resources={"never offered": 1}))
        threading.Timer(1, cluster.scale, [0]).start()
        with pytest.raises(wardround.WardroundError, match=r"workers have all gone.*finished jobs are kept"):
            Workers(cluster=client).finish(jobs, None, [partial(jobs.tables, "job", {}, dict)])
    assert "The cluster has no workers" in capsys.readouterr().err


def test_a_process_ends_with_its_parent_where_getppid_does_not_tell():
    watcher = "import os, sys, time; from wardround.studies.workers import _start_worker; parent = int(sys.argv[1]); "
    watcher += "os.getppid = lambda: parent; _start_worker(parent); time.sleep(60)"
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        child = subprocess.Popen([sys.executable, "-c", watcher, str(parent.pid)])
        parent.kill()
        assert child.wait() == 1
