import pandas as pd
import pytest

import wardround
from tests.cohorts.handmade import Database


def filled(mimic_iii=False):
    mimic = Database(mimic_iii=mimic_iii)
    mimic.septic().fluid(25, 26, 500).drip(25, 30, 0.1).urine(26, 80).chart(223761, 23, 99.5)
    return mimic


def steps_of(raw, out):
    return pd.read_parquet(wardround.sepsis_cohort(raw, out).path / "steps.parquet")


@pytest.mark.parametrize("mimic_iii", [False, True])
def test_every_format_and_letter_case_gives_the_same_cohort(tmp_path, mimic_iii):
    mimic = filled(mimic_iii)
    plain = steps_of(mimic.write(tmp_path / "csv"), tmp_path / "out")
    assert plain["fluid_ml"].sum() == 500
    for raw in (mimic.write(tmp_path / "gz", ".csv.gz", str.upper), mimic.write(tmp_path / "pq", ".parquet")):
        pd.testing.assert_frame_equal(steps_of(raw, tmp_path / "out"), plain)


def test_a_missing_table_is_named(tmp_path):
    raw = filled().write(tmp_path / "raw")
    (raw / "labevents.csv").unlink()
    with pytest.raises(wardround.WardroundError, match="no table 'labevents'"):
        steps_of(raw, tmp_path / "out")


def test_headers_are_checked_before_any_rows_are_read(tmp_path):
    raw = filled().write(tmp_path / "raw")
    (raw / "patients.csv").write_text((raw / "patients.csv").read_text() + "a broken row\n")
    pd.read_csv(raw / "chartevents.csv").drop(columns="valuenum").to_csv(raw / "chartevents.csv")
    with pytest.raises(wardround.WardroundError, match=r"chartevents\.csv lacks the column valuenum"):
        steps_of(raw, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_damaged_download_is_refused_and_the_earlier_cohort_stays(tmp_path):
    raw = filled().write(tmp_path / "raw", ".csv.gz")
    before = steps_of(raw, tmp_path / "out")
    packed = bytearray((raw / "chartevents.csv.gz").read_bytes())
    packed[-6] ^= 1  # in the checksum
    (raw / "chartevents.csv.gz").write_bytes(packed)
    with pytest.raises(wardround.WardroundError, match=r"chartevents\.csv\.gz cannot be read"):
        steps_of(raw, tmp_path / "out")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out" / "steps.parquet"), before)


def test_two_stays_with_one_id_are_refused(tmp_path):
    mimic = filled()
    mimic.rows["icustays"].append(mimic.rows["icustays"][0] | {"outtime": None})
    with pytest.raises(wardround.WardroundError, match="stay_id 1 is in 2 rows"):
        mimic.cohort(tmp_path)


def test_text_that_is_not_utf8_is_refused_by_its_column(tmp_path):
    raw = filled().write(tmp_path / "raw")
    rows = pd.read_csv(raw / "prescriptions.csv", dtype=str)
    # Far enough down that reading the header does not meet it.
    pd.concat([*[rows] * 2000, rows.assign(drug="Céfazoline")]).to_csv(
        raw / "prescriptions.csv", index=False, encoding="latin-1"
    )
    with pytest.raises(wardround.WardroundError, match=r"prescriptions\.csv, column 'drug'"):
        steps_of(raw, tmp_path / "out")
