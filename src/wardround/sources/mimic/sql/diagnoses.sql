-- Codes are assigned at discharge, so only those of admissions that had ended before this one began were known.

create table diagnoses as
select distinct stay_id, coalesce(icd_version, 9) as icd_version, upper(trim(icd_code)) as icd_code
from icustays
join admissions this using (hadm_id)
join admissions earlier
    on earlier.subject_id = this.subject_id and earlier.dischtime <= this.admittime and earlier.hadm_id != this.hadm_id
join diagnoses_icd codes on codes.hadm_id = earlier.hadm_id
where icd_code is not null;
