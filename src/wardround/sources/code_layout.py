"""Which files and columns hold an encounter's codes, in each database."""

from pathlib import Path

from wardround.files.errors import WardroundError
from wardround.sources.layout import ID, NUMBER, TEXT, TIME, Database, Download, Source, raw_file, raw_table
from wardround.sources.mimic_layout import MIMIC_III, MIMIC_IV, TABLES
from wardround.sources.scanning import header

EICU, MEDS = Database("eICU"), Database("MEDS")

_ICD = {"icd_code": TEXT, "icd_version": ID}
_MIMIC_TABLES = {
    "admissions": TABLES["admissions"],
    "patients": TABLES["patients"],
    "diagnoses_icd": raw_table(subject_id=ID, hadm_id=ID, **_ICD),
    "procedures_icd": raw_table(subject_id=ID, hadm_id=ID, **_ICD),
    "d_icd_diagnoses": raw_table(**_ICD, long_title=TEXT),
    "d_icd_procedures": raw_table(**_ICD, long_title=TEXT),
    "d_labitems": raw_table(itemid=ID, label=TEXT, fluid=TEXT),
    "prescriptions": TABLES["prescriptions"],
    "labevents": TABLES["labevents"],
}
_EICU_TABLES = {
    "patient": raw_table(
        patientunitstayid=ID,
        uniquepid=TEXT,
        hospitalid=TEXT,
        age=TEXT,
        gender=TEXT,
        unitdischargeoffset=NUMBER,
        unitdischargestatus=TEXT,
    ),
    "apachepatientresult": raw_table(patientunitstayid=ID, apacheversion=TEXT, predictedicumortality=NUMBER),
    "diagnosis": raw_table(patientunitstayid=ID, diagnosisoffset=NUMBER, diagnosisstring=TEXT),
    "treatment": raw_table(patientunitstayid=ID, treatmentoffset=NUMBER, treatmentstring=TEXT),
    "medication": raw_table(
        patientunitstayid=ID,
        drugorderoffset=NUMBER,
        drugstartoffset=NUMBER,
        drugordercancelled=TEXT,
        drugname=TEXT,
        drughiclseqno=ID,
    ),
    "lab": raw_table(
        patientunitstayid=ID,
        labresultoffset=NUMBER,
        labresultrevisedoffset=NUMBER,
        labname=TEXT,
        labresult=NUMBER,
        labresulttext=TEXT,
        labmeasurenamesystem=TEXT,
        labmeasurenameinterface=TEXT,
        optional=("labmeasurenameinterface",),
    ),
}
_MEDS_TABLES = {
    "data": raw_table(
        subject_id=ID,
        time=TIME,
        code=TEXT,
        numeric_value=NUMBER,
        text_value=TEXT,
        hadm_id=ID,
        icustay_id=ID,
        optional=("numeric_value", "text_value", "hadm_id", "icustay_id"),
    ),
    "codes": raw_table(code=TEXT, description=TEXT, optional=("description",)),
    "subject_splits": raw_table(subject_id=ID, split=TEXT),
}


def tables_used(database: Database) -> set[str]:
    """By any command, under the database's own names."""
    ours = set(_EICU_TABLES if database is EICU else TABLES | _MIMIC_TABLES) - database.lacks
    return {database.own_names.get(name, name) for name in ours}


def recognise_codes(folder: Path) -> Source:
    expected = "MIMIC-III, MIMIC-IV, eICU or MEDS"
    download = Download(folder, expected)
    if download.copies("patient"):
        return download.source(EICU, _EICU_TABLES)
    if download.copies("patients") or download.copies("admissions"):
        return download.source(MIMIC_III if "dob" in header(download.find("patients")) else MIMIC_IV, _MIMIC_TABLES)
    roots = [each for each in (folder, *sorted(folder.iterdir())) if any((each / "data").rglob("*.parquet"))]
    if not roots:
        raise WardroundError(
            f"{folder} has no table 'admissions' or 'patient', and no data/*.parquet. Give a whole {expected} folder."
        )
    return _meds(roots[0])


def _meds(root: Path) -> Source:
    paths = [("data", shard) for shard in sorted((root / "data").rglob("*.parquet")) if shard.is_file()]
    paths += [(name, path) for name in ("codes", "subject_splits") for path in root.glob(f"metadata/{name}.parquet")]
    files = []
    for name, path in paths:
        table = _MEDS_TABLES[name]
        files.append((name, raw_file(path, {column: column for column in table.columns}, MEDS, table.optional)))
    return Source(MEDS, _MEDS_TABLES, tuple(files))
