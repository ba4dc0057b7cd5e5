import numpy as np
import pandas as pd
import pytest

import wardround
from wardround.clinical.variables import STATE
from wardround.cohorts.settings import CohortSettings
from wardround.cohorts.steps import cohort_tables
from wardround.simulators.hospital.mimic_files import write_hospital
from wardround.simulators.hospital.truth import treat
from wardround.simulators.hospital.ward import Ward
from wardround.trajectories.actions import Doses
from wardround.trajectories.reading import read_for_training


def survival(fluid_ml, vasopressor):
    ward = Ward(1500, 0, septic_only=True)
    while ward.in_icu.any():
        ward.treat(np.full(1500, float(fluid_ml)), np.full(1500, float(vasopressor)))
    return 1 - ward.died.mean()


def test_each_treatment_helps_and_too_much_of_it_harms():
    untreated = survival(0, 0)
    assert survival(2000, 0) + 0.05 < untreated < survival(300, 0) - 0.05
    assert survival(0, 1) + 0.05 < untreated < survival(0, 0.15) - 0.05


def test_a_seed_repeats_the_files(small_cohort, tmp_path):
    write_hospital(tmp_path, 60, seed=3)
    written = sorted(tmp_path.glob("*/*.gz"))
    assert len(written) > 10
    for path in written:
        assert path.read_bytes() == (small_cohort.parent / "raw" / path.relative_to(tmp_path)).read_bytes()


def test_the_raw_files_lose_nothing(steps):
    ward = Ward(60, 3)
    ward.run_by_clinicians()
    pd.testing.assert_frame_equal(
        steps, cohort_tables(ward.records(), CohortSettings())[0], check_dtype=False, atol=0.01
    )


def test_a_policy_sees_what_a_cohort_of_its_patients_would_hold(small_cohort):
    doses = Doses.fit(read_for_training(small_cohort), {})
    ward, seen = treat(lambda table: np.full((len(table), 25), 0.04), doses, 30, 0)
    columns = [*STATE, "fluid_ml", "vasopressor"]
    cohort = cohort_tables(ward.records(), CohortSettings())[0].dropna(subset="fluid_ml").set_index(["stay_id", "step"])
    assert len(cohort) > 0.9 * len(seen)
    np.testing.assert_allclose(
        seen.set_index(["stay_id", "step"]).loc[cohort.index, columns], cohort[columns], atol=0.02
    )


def test_a_policy_gets_the_level_that_it_chose_at_the_clinicians_own_doses(small_cohort):
    doses = Doses.fit(read_for_training(small_cohort), {})
    seen = treat(lambda table: np.eye(25)[np.full(len(table), 22)], doses, 30, 0)[1]
    assert set(doses.actions(seen)) == {22}
    assert seen["fluid_ml"].nunique() > 1


def test_an_unknown_simulator():
    with pytest.raises(wardround.WardroundError, match="no simulator 'mars'"):
        wardround.world_value("mars")
