"""Which files and columns of an eICU folder are read."""

from wardround.sources.raw.layout import ID, NUMBER, TEXT, Database, raw_table

EICU = Database("eICU")
EICU_TABLES = {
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
