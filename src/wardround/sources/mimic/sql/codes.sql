-- MIMIC: an encounter is a hospital admission, and its outcome is death in it.
-- Billing codes are written after discharge, whatever date they bear. Carrier fluids are not medications.

create table encounters as
with aged as (
    select *,
        coalesce(anchor_age + year(admittime) - anchor_year, floor(hours_between(dob, admittime) / 24 / 365.25)) as years
    from admissions left join patients using (subject_id)
)
select
    hadm_id as encounter_id,
    subject_id as patient_id,
    admittime as started, dod as death, tidy(ethnicity) as ethnicity,
    hours_between(admittime, coalesce(deathtime, dischtime)) as stay_hours,
    (hospital_expire_flag = 1 or deathtime is not null)::tinyint as died,
    if(years > 150, very_old(), years) as age,
    sex_of(gender) as sex,
    null::varchar as site, null::double as apache, null::varchar as split,
    case
        when years < 0 or deathtime > dischtime + interval 2 days or (deathtime is not null and hospital_expire_flag = 0)
            or dod < date_trunc('day', if(died = 1, admittime, dischtime)) - interval 1 day then contradictory()
        when not keeps_newborns() and (upper(trim(admission_type)) = 'NEWBORN' or hours_between(dob, admittime) < 28 * 24)
            then 'newborn'
    end as fault
from aged;

create view coded_events as
with billed as (
    select 'diagnoses_icd' as source, 'diagnosis' as kind, * from diagnoses_icd
    union all select 'procedures_icd', 'procedure', * from procedures_icd
)
select source, encounter_id, kind, icd(icd_version) as system, icd_code as code, stay_hours as hours,
    null::double as value, null::varchar as result, null::varchar as unit, null::varchar as description
from billed left join encounters on hadm_id = encounter_id

union all by name
select 'prescriptions' as source, encounter_id, 'medication' as kind, 'name' as system, drug as code,
    -- An order with only a date is known by the end of that day, or of the stay.
    case
        when orders_are_dates() and hours_between(started, starttime) <= stay_hours
        then least(hours_between(started, starttime) + 24, stay_hours)
        else hours_between(started, starttime)
    end as hours,
    if(upper(trim(drug_type)) = 'BASE', 'carrier fluid', null) as problem
from prescriptions left join encounters on hadm_id = encounter_id;
