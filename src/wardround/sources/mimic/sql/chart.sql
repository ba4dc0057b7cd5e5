-- Bedside charting: vital signs, weight, coma scale, breathing support and code status.
-- The chart's copies of laboratory results are not read: they bear the time of the draw.

create table places as select stay_id, (row_number() over (order by stay_id) - 1)::integer as stay from icustays;

-- Text is slow, so a row's is read only where it has no number.
create view chart_rows as
with items as (
    select itemid, signal = 'gcs_verbal' as is_verbal from chart_items where signal not in ('breathing', 'code_status')
)
select coalesce(stay, -1) as stay, itemid, epoch(known) as time, epoch(charttime)::bigint as identity,
    coalesce(error = 1, false) as is_error, valuenum is null as at_limit,
    case
        when if(is_verbal, trim(value) in ('No Response-ETT', '1.0 ET/Trach'), false) then intubated()
        when valuenum is not null then valuenum
        else limit_of(value)
    end::double as value
from timed_chartevents join items using (itemid) left join places using (stay_id);

create view status_rows as
select coalesce(stay, -1) as stay, c.itemid, epoch(known) as time, coalesce(error = 1, false) as is_error,
    coalesce(named.concept, if(c.value is null, null, any_text.concept), 'ignore') as concept
from timed_chartevents c
semi join worded_items w on w.itemid = c.itemid
left join places using (stay_id)
left join worded_items named on named.itemid = c.itemid and lower(named.text) = lower(trim(c.value))
left join worded_items any_text on any_text.itemid = c.itemid and any_text.text = '*';
