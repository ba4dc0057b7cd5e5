-- Chart, laboratory and urine rows as one table.
-- Implausible values stay, flagged: no state uses them, but mimic-code's Sepsis-3 rule does.

create type signal_name as enum (
    select signal from chart_items union select signal from labs_items
    union select unnest(['pao2_fio2', 'urine', 'urine_before_icu']) order by 1
);

create table measurements as
with results as (
    select subject_id, hadm_id, signal, charttime, reported, value, disposition from lab_rows where signal != 'specimen'
    union all by name from oxygenation
), gathered as (
    select stay_id, signal, charttime, charttime as reported, value, disposition, true as same_admission from chart_rows
    union all
    select stay_id, signal, charttime, charttime, ml, disposition, true from urine_rows
    union all
    select stay_id, signal, charttime, reported, value, disposition, coalesce(r.hadm_id = s.hadm_id, false)
    from results r join lab_spans s on s.subject_id = r.subject_id and charttime between earliest and latest
)
select stay_id, signal::signal_name as signal, epoch(charttime) as time, epoch(reported) as known, value,
    disposition = 'kept' as plausible, same_admission
from gathered
where disposition in ('kept', 'implausible value');
