"""Which files and columns of an eICU folder are read."""

from wardround.sources.eicu import labels
from wardround.sources.raw.layout import ID, NUMBER, TEXT, Database, raw_table

EICU = Database("eICU", key="patientunitstayid", listing="patient")
EICU_TABLES = {
    "patient": raw_table(
        patientunitstayid=ID,
        uniquepid=TEXT,
        hospitalid=TEXT,
        age=TEXT,
        gender=TEXT,
        ethnicity=TEXT,
        unitdischargeoffset=NUMBER,
        unitdischargestatus=TEXT,
        optional=("ethnicity",),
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
EICU_BEDSIDE_TABLES = {
    "apacheapsvar": raw_table(patientunitstayid=ID, optional=(), **dict.fromkeys(labels.APACHE_INPUTS, NUMBER)),
    "admissiondx": raw_table(patientunitstayid=ID, admitdxenteredoffset=NUMBER, admitdxpath=TEXT),
    **{
        table: raw_table(patientunitstayid=ID, observationoffset=NUMBER, optional=(), **dict.fromkeys(names, NUMBER))
        for table, names in labels.MONITORED.items()
    },
    "nursecharting": raw_table(
        patientunitstayid=ID,
        nursingchartoffset=NUMBER,
        nursingchartentryoffset=NUMBER,
        nursingchartcelltypevallabel=TEXT,
        nursingchartcelltypevalname=TEXT,
        nursingchartvalue=TEXT,
    ),
}
