-- Laboratory results, known when reported (MIMIC-IV) or else when drawn. Gases count only if arterial.
-- They join stays by person and time, since emergency-room results have no admission id.

-- The widest span that a Sepsis-3 SOFA window can reach.
create view lab_spans as
select stay_id, subject_id, hadm_id, intime - interval 7 days as earliest, outtime + interval 1 day as latest
from icustays;

-- Implausible values stay, flagged: no state uses them, but mimic-code's Sepsis-3 rule does.
create macro is_usable(fault) as coalesce(fault = 'implausible value', true);

-- Most results are far from any ICU stay, and are only counted. A kept row has no fault, and may have no unit.
create table lab_rows as
with items as (
    select itemid, signal::signal_name as signal, low, high, '|' || nullif(units, '') || '||' as known_units,
        signal = 'specimen' as is_specimen, signal = 'fio2' as is_fio2,
        signal in ('ph', 'pao2', 'paco2', 'base_excess') as is_gas
    from labs_items left join limits using (signal)
), near as (
    select subject_id, hadm_id, specimen_id, itemid, charttime, storetime, valuenum, valueuom, items.* exclude (itemid),
        if(is_specimen, first_sentence(value_or_comment(value, comments)) = 'art', false) as says_arterial,
        if(valuenum is null and not is_specimen, limit_of(value_or_comment(value, comments)), null) as said_limit
    from labevents l join items using (itemid)
    semi join lab_spans s on s.subject_id = l.subject_id and charttime between earliest and latest
), arterial as (
    select subject_id, charttime, specimen_id, max(storetime) as storetime from near where says_arterial group by all
), converted as (
    select l.*, within(said_limit, low, high) as at_limit,
        if(is_fio2, fraction(valuenum), coalesce(valuenum, at_limit)) as value,
        if(not contains(known_units, '|' || lower(replace(valueuom, ' ', '')) || '|'), valueuom, null) as unknown_unit,
        a.subject_id is not null as is_arterial,
        greatest(l.charttime, l.storetime, case when is_gas then a.storetime end) as reported
    from near l
    left join arterial a
        on a.subject_id = l.subject_id and a.charttime = l.charttime
        and a.specimen_id is not distinct from l.specimen_id
)
select subject_id, hadm_id, specimen_id, itemid, signal, charttime, reported, value, at_limit, unknown_unit,
    case
        when is_specimen then null
        when value is null or not isfinite(value) then 'no usable value'
        when unknown_unit is not null then 'unknown unit'
        when is_gas and not is_arterial then 'not known to be arterial'
        when value not between low and high then 'implausible value'
    end as fault
from converted;

-- PaO2 over the specimen's own FiO2, or else the last one charted in the 4 hours before.
create view oxygenation as
with own as (
    select subject_id, charttime, specimen_id, max(value) as fio2, max(reported) as reported
    from lab_rows where signal = 'fio2'::signal_name and fault is null and value > 0.2
    group by all
), charted as (
    select subject_id, charttime, max(value) as fio2
    from chart_rows join icustays using (stay_id)
    where signal = 'fio2'::signal_name and fault is null
    group by all
), paired as (
    select gas.*, own.reported as fio2_reported,
        coalesce(own.fio2, if(charted.charttime >= gas.charttime - interval 4 hours, charted.fio2, null)) as fio2
    from (from lab_rows where signal = 'pao2'::signal_name and is_usable(fault)) gas
    left join own
        on own.subject_id = gas.subject_id and own.charttime = gas.charttime
        and own.specimen_id is not distinct from gas.specimen_id
    asof left join charted on charted.subject_id = gas.subject_id and gas.charttime >= charted.charttime
)
select subject_id, hadm_id, 'pao2_fio2'::signal_name as signal, charttime,
    greatest(reported, fio2_reported) as reported, round(value / fio2, 6) as value, fault
from paired where fio2 is not null;
