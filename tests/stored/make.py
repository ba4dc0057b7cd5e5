"""Store one of everything, from synthetic data, with a release's own code: python -m tests.stored.make COMMIT

Never replace an archive that is there: it stands for what that release's users have.
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

import wardround
from tests.console.conftest import serving
from tests.tables import own_table
from wardround.files.formats import FORMAT_VERSION
from wardround.simulators.hospital.mimic_files import write_hospital

TINY = {"preset": "quick", "width": 4, "max_updates": 2}
TINY_POLICY = TINY | {"layers": 1, "critic_features": 2}
POLICIES = ["medt", "dt", "bc", "guided", "bcq", "cql", "ddqn", "nfqi"]
USERS_POLICY = "def probabilities(table):\n    return [[0.04] * 25] * len(table)\n"
ENCOUNTER_MODELS = {
    "shallow": ("mortality", {}),
    "deep": ("diagnosis", {}),
    "linear": ("medications", {"most_linear_weights": 500}),
    "trees": ("mortality", {}),
    "transformer": ("mortality", {"linear_share": 0.5, "history": True}),
    "gct": ("pretraining", {}),
}
ROWS = 20


def answers(root):
    """What every model says of its own data."""
    found = {path.name: _of_stays(path, root / "sepsis/cohort") for path in root.glob("sepsis/models/*")}
    for path in root.glob("encounters/models/*/*"):
        name = f"{path.parent.name}-{path.name}".removeprefix("medications-")
        found[name] = _of_encounters(path, root / "encounters/encounters")
    for path in root.glob("alone/policy-*"):
        found[path.name] = _of_stays(path, root / "alone" / f"{path.name.removeprefix('policy-')}.csv")
    for path in root.glob("alone/codes-*"):
        found[path.name] = _of_encounters(path, root / "encounters/encounters")
    return found


def _of_stays(path, data):
    model = wardround.load(path)
    return (model.probabilities(data) if hasattr(model, "probabilities") else model.predict(data).to_numpy())[:ROWS]


def _of_encounters(path, data):
    model = wardround.load(path)
    if model.card.task == "pretraining":
        return model.embed(data).select_dtypes(float).to_numpy()[:ROWS]
    predicted = model.predict(data)
    if hours := model.card.settings.hours:
        going_on = pd.read_parquet(data / "encounters.parquet").query(f"stay_hours > {hours}")["encounter_id"]
        predicted = predicted[predicted["encounter_id"].astype(str).isin(going_on.astype(str))]
    return predicted["probability"].to_numpy()[:ROWS]


def store_stays(raw):
    Path("uniform.py").write_text(USERS_POLICY)
    study = {"models": [*POLICIES, "uniform.py"], "max_steps": 3}
    wardround.sepsis_study(raw, "sepsis", cache="none", jobs=1, **TINY_POLICY | study)
    cohort, policy = "sepsis/cohort", "sepsis/models/medt-seed0"
    wardround.sepsis_trial(cohort, {"no fluid": lambda rows: {"fluid_ml": 0}}, "trial", steps=1)
    wardround.sepsis_evaluate(cohort, policy, "alone/evaluation")
    stay = pd.read_parquet(f"{cohort}/steps.parquet")["stay_id"].iloc[0]
    wardround.sepsis_explain(policy, cohort, "alone/explanation", stay=stay, step=0)
    wardround.sepsis_export(cohort, "alone/export")
    wardround.world_logs("icu-sepsis", "alone/logs", stays=5)
    own_table().to_csv("alone/actions.csv", index=False)
    wardround.sepsis_train("alone/actions.csv", "guided", "alone/policy-actions", **TINY_POLICY)
    own_table().eval("insulin = action * 2.5").drop(columns="action").to_csv("alone/doses.csv", index=False)
    wardround.sepsis_train("alone/doses.csv", "medt", "alone/policy-doses", treatments={"insulin": [3]}, **TINY_POLICY)


def store_encounters(raw):
    study = {"models": ["gct"], "tasks": ["mortality", "medications"], "folds": 1}
    wardround.encounters_study(raw, "encounters", cache="none", jobs=1, **TINY | study)
    codes = "encounters/encounters"
    for kind, (task, settings) in ENCOUNTER_MODELS.items():
        wardround.encounters_train(codes, task, kind, f"alone/codes-{kind}", **TINY | settings)
    wardround.encounters_search(codes, "mortality", "shallow", "alone/codes-search", trials=1, jobs=1, **TINY)
    wardround.encounters_evaluate(codes, "alone/codes-shallow", "alone/scoring")


def store_ratings():
    """They are made up. One rater has finished, and the other has given a dose for the second case."""
    wardround.sepsis_review("sepsis", cases=3)
    with serving(Path("sepsis")) as address, httpx.Client(base_url=f"{address}/api/", trust_env=False) as client:
        for rater, case in (("a", 1), ("a", 2), ("a", 3), ("b", 1), ("b", 2)):
            who = {"rater": rater, "case": case}
            doses = client.post("review/dose", json=who | {"action": case}).json()["next"]["actions"]
            ratings = [{"action": dose, "is_safe": dose < 15, "is_preferred": dose % 2 == 0} for dose in doses]
            if (rater, case) != ("b", 2):
                client.post("review/ratings", json=who | {"ratings": ratings}).raise_for_status()
    wardround.sepsis_review("sepsis")


if __name__ == "__main__":
    archive = Path(__file__).with_name(f"format-{FORMAT_VERSION}-{sys.argv[1]}")
    with tempfile.TemporaryDirectory() as root, chdir(root):
        write_hospital(Path("raw"), 60, seed=1)
        store_stays("raw")
        store_encounters("raw")
        store_ratings()
        write_hospital(Path("raw"), 3, seed=1)
        wardround.sepsis_records("raw", "alone/records", cache="none")
        shutil.rmtree("raw")
        np.savez("answers.npz", **answers(Path()))
        shutil.make_archive(str(archive), "xztar", owner="root")
