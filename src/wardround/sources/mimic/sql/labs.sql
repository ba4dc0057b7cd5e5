-- Laboratory results, known when reported (MIMIC-IV) or else when drawn. Gases count only if arterial.
-- They join stays by person and time, since emergency-room results have no admission id.

-- The widest span that a Sepsis-3 SOFA window can reach.
create view lab_spans as
select stay_id, subject_id, hadm_id, intime - interval 7 days as earliest, outtime + interval 1 day as latest
from icustays;

create table lab_rows as
with named as (
    select *, if(valuenum is null, within(limit_of(value_or_comment(value, comments)), low, high), null) as at_limit
    from labevents join labs_items using (itemid) left join limits using (signal)
), arterial as (
    select subject_id, charttime, specimen_id, max(storetime) as storetime
    from named
    where signal = 'specimen' and first_sentence(value_or_comment(value, comments)) = 'art'
    group by all
), converted as (
    select l.subject_id, l.hadm_id, l.specimen_id, l.itemid, l.signal, l.charttime, l.low, l.high, l.at_limit,
        if(l.signal = 'fio2', fraction(l.valuenum), coalesce(l.valuenum, l.at_limit)) as value,
        if(l.units != '' and lower(replace(l.valueuom, ' ', '')) not in string_split(l.units || '|', '|'), l.valueuom, null)
            as unknown_unit,
        l.signal in ('ph', 'pao2', 'paco2', 'base_excess') as is_gas,
        a.subject_id is not null as is_arterial,
        greatest(l.charttime, l.storetime, case when is_gas then a.storetime end) as reported
    from named l
    left join arterial a
        on a.subject_id = l.subject_id and a.charttime = l.charttime
        and a.specimen_id is not distinct from l.specimen_id
)
select subject_id, hadm_id, specimen_id, itemid, signal, charttime, reported, value, at_limit, unknown_unit,
    case
        when charttime is null then 'no time'
        when not exists (
            from lab_spans s where s.subject_id = c.subject_id and c.charttime between s.earliest and s.latest
        ) then 'not near an ICU stay'
        when signal = 'specimen' then 'kept'
        when value is null or not isfinite(value) then 'no usable value'
        when unknown_unit is not null then 'unknown unit'
        when is_gas and not is_arterial then 'not known to be arterial'
        when value not between low and high then 'implausible value'
        else 'kept'
    end as disposition
from converted c;

-- PaO2 over the specimen's own FiO2, or else the last one charted in the 4 hours before.
create view oxygenation as
with own as (
    select subject_id, charttime, specimen_id, max(value) as fio2, max(reported) as reported
    from lab_rows where signal = 'fio2' and disposition = 'kept' and value > 0.2
    group by all
), charted as (
    select subject_id, charttime, max(value) as fio2
    from chart_rows join icustays using (stay_id)
    where signal = 'fio2' and disposition = 'kept'
    group by all
), paired as (
    select gas.*, own.reported as fio2_reported,
        coalesce(own.fio2, if(charted.charttime >= gas.charttime - interval 4 hours, charted.fio2, null)) as fio2
    from (from lab_rows where signal = 'pao2' and disposition in ('kept', 'implausible value')) gas
    left join own
        on own.subject_id = gas.subject_id and own.charttime = gas.charttime
        and own.specimen_id is not distinct from gas.specimen_id
    asof left join charted on charted.subject_id = gas.subject_id and gas.charttime >= charted.charttime
)
select subject_id, hadm_id, 'pao2_fio2' as signal, charttime, greatest(reported, fio2_reported) as reported,
    round(value / fio2, 6) as value, disposition
from paired where fio2 is not null;
