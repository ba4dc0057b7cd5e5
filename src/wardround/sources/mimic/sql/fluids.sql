-- Intravenous fluids as saline-equivalent mL. Plain dextrose, water, starch and feeds are not read.
-- A MetaVision amount with a rate is spread over its interval, and one without is given at its start.
-- A CareVue amount is charted once it is in. It ran since its order's last amount, or else for an hour.

create table input_rows as
with metavision as (
    select *, unnest(generate_series(1, copies)) as copy from (select *, count(*) as copies from inputevents group by all)
), carevue as (
    select *, unnest(generate_series(1, copies)) as copy from (select *, count(*) as copies from inputevents_cv group by all)
)
select 'inputevents' as source, stay_id, itemid, starttime, endtime, amount, amountuom, rate, rateuom,
    patientweight, false as stops, null::timestamp as last_amount,
    case
        when copy > 1 then 'repeats another row'
        when trim(statusdescription) = 'Rewritten' or cancelreason != 0 then 'rewritten or cancelled'
        when not has_stay(stay_id) then 'no ICU stay'
        when starttime is null or endtime is null then 'no time'
        when endtime < starttime then 'ends before it starts'
    end as fault
from metavision
union all
select 'inputevents_cv', stay_id, itemid, charttime, null, amount, amountuom, rate, rateuom,
    null, coalesce(trim(stopped) = 'Stopped' or trim(stopped) like 'D/C%', false),
    max(if(amount is null, null, charttime)) over (
        partition by stay_id, itemid, linkorderid order by charttime
        range between interval 4 hours preceding and interval 1 second preceding
    ),
    case
        when copy > 1 then 'repeats another row'
        when not has_stay(stay_id) then 'no ICU stay'
        when charttime is null then 'no time'
    end
from carevue;

create view fluid_rows as
select source, stay_id, itemid, amountuom as unit, bedside, source = 'inputevents_cv' as charted_after,
    epoch(if(charted_after, coalesce(last_amount, starttime - interval 1 hour), starttime)) as start,
    epoch(if(rate is null, starttime, coalesce(endtime, starttime))) as stop,
    amount * saline_ml as ml,
    case
        when fault is not null then fault
        when amount is null or not isfinite(amount) or amount <= 0 then 'no usable value'
        when saline_ml is null then 'unknown unit'
        when ml > 30000 then 'implausible value'
        else 'kept'
    end as disposition
from input_rows
join fluids_items i using (itemid)
left join fluid_units u on u.fluid = i.fluid and u.unit = lower(trim(amountuom));

create table fluids as select stay_id, start, stop, ml, bedside, charted_after from fluid_rows where disposition = 'kept';
