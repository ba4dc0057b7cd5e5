-- Chart, laboratory and urine rows as one table.

create table measurements as
with results as (
    select subject_id, hadm_id, signal, charttime, reported, value, fault from lab_rows
    where signal != 'specimen'::signal_name
    union all by name from oxygenation
), gathered as (
    select stay_id, signal, charttime, charttime as reported, value, fault, true as same_admission from chart_rows
    union all
    select stay_id, signal, charttime, charttime, ml, fault, true from urine_rows
    union all
    select stay_id, signal, charttime, reported, value, fault, coalesce(r.hadm_id = s.hadm_id, false)
    from results r join lab_spans s on s.subject_id = r.subject_id and charttime between earliest and latest
)
select stay_id, signal, epoch(charttime) as time, epoch(reported) as known, value, fault is null as plausible, same_admission
from gathered
where is_usable(fault);
