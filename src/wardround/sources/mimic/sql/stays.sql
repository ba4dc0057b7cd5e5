-- Every ICU stay, with what is known of the person. None is left out here.
-- A readmission follows, within 30 days, another admission that had an ICU stay: MIMIC-III holds no others.

create table stays as
with icu_admissions as (
    select *, lag(dischtime) over (partition by subject_id order by admittime, hadm_id) as previous_discharge
    from (select * exclude (subject_id) from admissions)
    join (select distinct subject_id, hadm_id from icustays) using (hadm_id)
), described as (
    select *,
        coalesce(
            anchor_age + year(admittime) - anchor_year,
            (epoch(intime) - epoch(dob)) / 86400 / 365.25
        ) as years,
        hospital_expire_flag = 1 or deathtime is not null as died_in_hospital
    from icustays
    left join patients using (subject_id)
    left join icu_admissions using (subject_id, hadm_id)
)
select
    stay_id,
    subject_id as patient_id,
    epoch(intime) as entered,
    epoch(outtime) as "left",
    -- MIMIC-III hides ages over 89 as about 300; their median is 91.4.
    case when years > 150 then 91.4 else round(years, 1) end::double as age,
    case upper(trim(gender)) when 'F' then 1 when 'M' then 0 end::double as female,
    coalesce(admittime <= previous_discharge + interval 30 days, false)::double as readmission,
    died_in_hospital::double as died_in_hospital,
    case
        when died_in_hospital then epoch(coalesce(deathtime, dischtime, dod))
        -- A date of death is stamped at midnight, which can lie before a living patient's discharge.
        when dod is not null then epoch(greatest(dod, dischtime))
    end as death_time,
    -- A discharge is often stamped at midnight, and the ICU's own times lag, so each has a day or two of grace.
    coalesce(
        outtime < intime or years < 0
        or deathtime < intime or dod < date_trunc('day', intime) - interval 1 day
        or intime > dischtime + interval 2 days or outtime < admittime - interval 2 days
        or deathtime > dischtime + interval 2 days or (deathtime is not null and hospital_expire_flag = 0)
        or (not died_in_hospital and dod < date_trunc('day', dischtime) - interval 1 day),
        false
    ) as has_contradiction
from described;

create macro has_stay(id) as coalesce(id in (select stay_id from icustays), false);
