-- Intravenous fluids as saline-equivalent mL. Plain dextrose, water, starch and feeds are not read.
-- A MetaVision amount with a rate is spread over its interval. Any other amount is given at one moment.

create view input_rows as
select 'inputevents' as source, stay_id, itemid, starttime, endtime, amount, amountuom, rate, rateuom,
    patientweight, false as stops,
    case
        when trim(statusdescription) = 'Rewritten' or cancelreason != 0 then 'rewritten or cancelled'
        when not has_stay(stay_id) then 'no ICU stay'
        when starttime is null or endtime is null then 'no time'
        when endtime < starttime then 'ends before it starts'
    end as fault
from inputevents
union all
select 'inputevents_cv', stay_id, itemid, charttime, null, amount, amountuom, rate, rateuom,
    null, coalesce(trim(stopped) = 'Stopped' or trim(stopped) like 'D/C%', false),
    case when not has_stay(stay_id) then 'no ICU stay' when charttime is null then 'no time' end
from inputevents_cv;

create view fluid_rows as
select source, stay_id, itemid, amountuom as unit, bedside,
    epoch(starttime) as start,
    epoch(if(rate is null, starttime, coalesce(endtime, starttime))) as stop,
    amount * saline_ml as ml,
    case
        when fault is not null then fault
        when amount is null or not isfinite(amount) or amount <= 0 then 'no usable value'
        when saline_ml is null then 'unknown unit'
        when ml > 30000 then 'implausible value'
        else 'kept'
    end as fate
from input_rows
join fluids_items i using (itemid)
left join fluid_units u on u.fluid = i.fluid and u.unit = lower(trim(amountuom));

create table fluids as select stay_id, start, stop, ml, bedside from fluid_rows where fate = 'kept';
