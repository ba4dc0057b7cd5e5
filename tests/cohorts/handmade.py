"""A MIMIC folder written row by row. Times are hours from the start of 1 January 2150."""

from collections import defaultdict

import pandas as pd

import wardround
from wardround.sources.mimic.layout import MIMIC_III, MIMIC_IV, TABLES

MIDNIGHT = pd.Timestamp("2150-01-01")
HEART_RATE, SYSTOLIC, MEAN_BP, PLATELETS, LACTATE = 220045, 220179, 220181, 51265, 50813
SALINE, NOREPINEPHRINE, FOLEY = 225158, 221906, 226559


def at(hours):
    return None if hours is None else MIDNIGHT + pd.Timedelta(minutes=round(hours * 60))


class Database:
    def __init__(self, *, mimic_iii=False):
        self.layout = MIMIC_III if mimic_iii else MIMIC_IV
        self.rows = defaultdict(list)

    def stay(self, stay_id=1, *, person=None, entered=0, left=48, age=60, death=None, dod=None, monitored=True):
        """A stay with hourly vital signs, and no infection."""
        stay = Stay(self, stay_id, person or stay_id)
        if all(row["subject_id"] != stay.person for row in self.rows["patients"]):
            born = MIDNIGHT.to_pydatetime().replace(year=2150 - age)
            stay.add("patients", gender="F", anchor_age=age, anchor_year=2150, dob=born, dod=at(dod))
        stay.add("icustays", intime=at(entered), outtime=at(left))
        stay.add(
            "admissions",
            admittime=at(entered),
            dischtime=at(death or (left or 0) + 24),
            deathtime=at(death),
            hospital_expire_flag=int(death is not None),
        )
        for hour in range(entered + 1, left or 0) if monitored else ():
            stay.chart(HEART_RATE, hour, 80).chart(SYSTOLIC, hour, 120).chart(MEAN_BP, hour, 80)
        return stay

    def septic(self, stay_id=1, entered=0, **details):
        """In MIMIC-IV the first decision is a minute after hour 2; in MIMIC-III, at hour 24."""
        stay = self.stay(stay_id, entered=entered, **details).culture(entered + 1).lab(PLATELETS, entered + 1, 40)
        return stay.antibiotic(entered if self.layout is MIMIC_III else entered + 2)

    def write(self, folder, suffix=".csv", spell=str.lower):
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in TABLES.items():
            if name in self.layout.lacks:
                continue
            frame = pd.DataFrame(self.rows[name], columns=[c for c in table.columns if self.layout.has(name, c)])
            frame = frame.rename(columns=lambda column, name=name: spell(self.layout.column(name, column)))
            path = folder / f"{spell(self.layout.own_names.get(name, name))}{suffix}"
            frame.to_parquet(path) if suffix == ".parquet" else frame.to_csv(path, index=False)
        return folder

    def cohort(self, folder, **settings):
        """The steps, indexed by stay and step; and every stay, by its id."""
        out = wardround.sepsis_cohort(self.write(folder / "raw"), folder / "cohort", **settings).path
        steps, stays = (pd.read_parquet(out / f"{name}.parquet") for name in ("steps", "stays"))
        return steps.set_index(["stay_id", "step"]), stays.set_index("stay_id")


class Stay:
    def __init__(self, database, stay_id, person):
        self._database, self.stay_id, self.person = database, stay_id, person

    def add(self, table, **cells):
        ids = {"stay_id": self.stay_id, "hadm_id": self.stay_id + 1000, "subject_id": self.person}
        self._database.rows[table].append(ids | cells)
        return self

    def chart(self, item, hour, value, **more):
        number = None if isinstance(value, str) else value
        return self.add(
            "chartevents", **{"itemid": item, "charttime": at(hour), "value": str(value)} | {"valuenum": number} | more
        )

    def lab(self, item, hour, value, reported=None, **more):
        number = None if isinstance(value, str) else value
        times = {"charttime": at(hour), "storetime": at(reported or hour), "specimen_id": round(hour * 60)}
        return self.add("labevents", itemid=item, value=str(value), valuenum=number, **times, **more)

    def coma(self, hour, eye, motor, verbal):
        self.chart(220739, hour, eye).chart(223901, hour, motor)
        return self.chart(223900, hour, verbal, **({"valuenum": 1} if isinstance(verbal, str) else {}))

    def fluid(self, start, end, amount, item=SALINE, unit="ml", **more):
        rate = amount / (end - start) if end > start else None
        times = {"starttime": at(start), "endtime": at(end)}
        return self.add("inputevents", itemid=item, amount=amount, amountuom=unit, rate=rate, **times, **more)

    def drip(self, start, end, rate, item=NOREPINEPHRINE, unit="mcg/kg/min", weight=80):
        times = {"starttime": at(start), "endtime": at(end)}
        return self.add("inputevents", itemid=item, rate=rate, rateuom=unit, patientweight=weight, **times)

    def carevue(self, item, hour, **cells):
        return self.add("inputevents_cv", itemid=item, charttime=at(hour), **cells)

    def urine(self, hour, ml, item=FOLEY):
        return self.add("outputevents", itemid=item, charttime=at(hour), value=ml)

    def antibiotic(self, hour, drug="Vancomycin", route="IV"):
        return self.add("prescriptions", starttime=at(hour), drug=drug, drug_type="MAIN", route=route)

    def culture(self, hour, *, timed=True):
        times = {"chartdate": at(hour // 24 * 24), "charttime": at(hour) if timed else None}
        return self.add("microbiologyevents", spec_type_desc="BLOOD CULTURE", **times)
