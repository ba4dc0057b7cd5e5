-- The two halves of a suspected infection, as mimic-code's MIMIC-IV concepts define them.
-- Antibiotics: orders by name that start in an ICU stay, without diluents and eye, ear or skin products.
-- Cultures: any specimen of the person, positive or not.

-- MIMIC-III dates an order without a time, so there the whole day of entry counts as in the stay.
create view order_spans as
select stay_id, hadm_id, if(orders_are_dates(), date_trunc('day', intime), intime) as earliest, outtime
from icustays;

create table prescription_rows as
with antibiotic_names as (
    select drug from (select distinct drug from prescriptions)
    where exists (from antibiotics_items where contains(lower(drug), name_part))
)
select hadm_id, starttime,
    case
        when drug is null or drug not in (from antibiotic_names) then 'not an antibiotic'
        when drug_type is null or route is null or drug_type = 'BASE'
            or route in ('OU', 'OS', 'OD', 'AU', 'AS', 'AD', 'TP')
            or regexp_matches(lower(route), 'ear|eye')
            or regexp_matches(lower(drug), 'cream|gel|desensitization|ophth oint') then 'not systemic'
        when starttime is null then 'no time'
        when not exists (
            from order_spans s where s.hadm_id = p.hadm_id and starttime >= earliest and starttime < outtime
        ) then 'does not start in an ICU stay'
        else 'kept'
    end as disposition
from prescriptions p;

create table antibiotics as
select distinct stay_id, epoch(starttime) as time, orders_are_dates() as date_only
from prescription_rows p
join order_spans s on s.hadm_id = p.hadm_id and starttime >= earliest and starttime < outtime
where disposition = 'kept';

create view culture_rows as
select subject_id, coalesce(charttime, date_trunc('day', chartdate)) as taken, charttime is null as date_only,
    case
        when taken is null then 'no time'
        when spec_type_desc is null then 'no specimen'
        when not exists (
            from lab_spans s where s.subject_id = m.subject_id and taken between s.earliest and s.latest
        ) then 'not near an ICU stay'
        else 'kept'
    end as disposition
from microbiologyevents m;

create table cultures as
select distinct stay_id, epoch(taken) as time, date_only
from culture_rows c join lab_spans s on s.subject_id = c.subject_id and taken between earliest and latest
where disposition = 'kept';
