-- Vasopressor and dobutamine drips, in mcg/kg/min (vasopressin in units/min). Push doses are not read.
-- CareVue charts a rate about hourly: it runs until the next one, a stop, or for 3 hours at most.

create table vasoactive_rows as
with weights as (
    select stay_id, time, max(value) as charted_kg from measurements
    where signal = 'weight'::signal_name and plausible
    group by all
), named as (
    select *, epoch(starttime) as start, lower(replace(trim(rateuom), '/', '')) as spelled
    from input_rows join vasoactives_items using (itemid) join drugs using (drug)
), converted as (
    select n.*,
        coalesce(if(patientweight >= 20, patientweight, null), charted_kg) as kg,
        case
            when drug = 'vasopressin' then case
                -- CareVue's labels are unreliable, and no one gives over 0.2 units a minute.
                when source = 'inputevents_cv' then if(rate > 0.2, rate / 60, rate)
                when spelled = 'unitshour' then rate / 60
                when spelled = 'unitsmin' then rate
            end
            when spelled = 'mcgkgmin' then rate
            when spelled = 'mcgmin' then rate / coalesce(kg, 80)
            -- A weight of 1 marks a row whose unit is mislabelled.
            when spelled = 'mgkgmin' then if(patientweight = 1, rate, rate * 1000)
        end as standard_rate
    from named n asof left join weights w on w.stay_id = n.stay_id and n.start >= w.time
)
select source, stay_id, itemid, rateuom as unit, drug, start, epoch(endtime) as stop,
    case
        when stops then 0
        when standard_rate * potency > highest_norepinephrine() then highest_norepinephrine() / potency
        else least(standard_rate, 1000)
    end as dose_rate,
    case
        when fault is not null then fault
        when stops then 'kept'
        when rate is null or not isfinite(rate) or rate < 0 then 'no rate'
        when standard_rate is null then 'unknown unit'
        when dose_rate < standard_rate then 'kept, capped'
        when spelled = 'mcgmin' and kg is null then 'kept, assuming 80 kg'
        else 'kept'
    end as disposition
from converted;

create table vasoactives as
with carevue as (
    -- A bag that stops as the next one starts is one drip.
    select stay_id, drug, start, max(dose_rate) as dose_rate from vasoactive_rows
    where source = 'inputevents_cv' and disposition like 'kept%'
    group by all
), drips as (
    select stay_id, drug, start, stop, dose_rate from vasoactive_rows
    where source = 'inputevents' and disposition like 'kept%'
    union all
    select stay_id, drug, start,
        least(lead(start) over (partition by stay_id, drug order by start), start + 3 * 3600), dose_rate
    from carevue
)
select stay_id, drug, start, stop, dose_rate as rate from drips where dose_rate > 0;
