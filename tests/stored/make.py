"""Store a tiny synthetic study in today's format: python -m tests.stored.make. Never replace a released version's."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

import wardround
from wardround.files.folders import FORMAT_VERSION
from wardround.simulators.hospital.mimic_files import write_hospital

TINY = {"preset": "quick", "width": 4, "max_updates": 2}


def answers(root):
    """What every model in both studies says of its own data."""
    cohort, codes = root / "sepsis/cohort", root / "encounters/encounters"
    found = {}
    for path in sorted(root.glob("sepsis/models/*")):
        model = wardround.load(path)
        is_policy = hasattr(model, "probabilities")
        found[path.name] = (model.probabilities(cohort) if is_policy else model.predict(cohort).to_numpy())[:20]
    for path in sorted(root.glob("encounters/models/*/*")):
        found[path.name] = wardround.load(path).predict(codes)["probability"].to_numpy()[:20]
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        raw, root = Path(scratch) / "raw", Path(scratch) / "stored"
        write_hospital(raw, 50, seed=1)
        sepsis = {"models": ["medt", "guided", "cql"], "layers": 1, "critic_features": 2, "max_steps": 3}
        wardround.sepsis_study(raw, root / "sepsis", cache="none", **TINY | sepsis)
        encounters = {"models": ["gct"], "tasks": ["medications"], "folds": 1}
        wardround.encounters_study(raw, root / "encounters", cache="none", **TINY | encounters)
        np.savez(root / "answers.npz", **answers(root))
        shutil.make_archive(str(Path(__file__).with_name(f"format-{FORMAT_VERSION}")), "xztar", root, owner="root")
