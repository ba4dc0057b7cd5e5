-- Bedside charting: vital signs, weight, coma scale, breathing support and code status.
-- The chart's copies of laboratory results are not read: they bear the time of the draw.

-- The scale comes from the value, since people chart under the wrong item.
create macro celsius(value) as case when value > 70 then (value - 32) / 1.8 else value end;
-- Between 1 and 20 is a misplaced oxygen flow.
create macro fraction(value) as case when value >= 20 then value / 100 else value end;

create table chart_rows as
with converted as (
    select c.stay_id, c.itemid, c.charttime, c.error, i.signal, low, high,
        i.signal in ('breathing', 'code_status') as is_in_words,
        case
            when i.signal = 'temperature' then celsius(c.valuenum)
            when i.signal = 'fio2' then fraction(c.valuenum)
            when i.signal = 'gcs_verbal' and trim(c.value) in ('No Response-ETT', '1.0 ET/Trach') then intubated()
            when is_in_words and named.itemid is not null then named.level
            when is_in_words and c.value is not null then any_text.level
            when not is_in_words and c.valuenum is not null then c.valuenum * i.scale
            when not is_in_words then within(limit_of(c.value) * i.scale, low, high)
        end::double as value
    from timed_chartevents c
    join chart_items i using (itemid)
    left join limits using (signal)
    left join worded_items named on named.itemid = c.itemid and lower(named.text) = lower(trim(c.value))
    left join worded_items any_text on any_text.itemid = c.itemid and any_text.text = '*'
)
select *,
    case
        when error = 1 then 'marked as an error'
        when not has_stay(stay_id) then 'no ICU stay'
        when charttime is null then 'no time'
        when value is null or not isfinite(value) then 'no usable value'
        when value not between low and high then 'implausible value'
        when signal = 'gcs_eye' and value not between 1 and 4
            or signal = 'gcs_motor' and value not between 1 and 6
            or signal = 'gcs_verbal' and value not between 0 and 5 then 'implausible value'
        else 'kept'
    end as disposition
from converted;
