-- Bedside charting: vital signs, weight, coma scale, breathing support and code status.
-- The chart's copies of laboratory results are not read: they bear the time of the draw.

-- The scale comes from the value, since people chart under the wrong item.
create macro celsius(value) as case when value > 70 then (value - 32) / 1.8 else value end;
-- Between 1 and 20 is a misplaced oxygen flow.
create macro fraction(value) as case when value >= 20 then value / 100 else value end;

-- Text is slow, so each item's is read once, and a row's only where there is no number. A kept row has no fault.
create table chart_rows as
with items as (
    select itemid, signal::signal_name as signal, scale,
        case signal when 'gcs_verbal' then 0 when 'gcs_eye' then 1 when 'gcs_motor' then 1 else low end as low,
        case signal when 'gcs_verbal' then 5 when 'gcs_eye' then 4 when 'gcs_motor' then 6 else high end as high,
        signal in ('breathing', 'code_status') as is_in_words, any_text.level as level_of_any_text,
        signal = 'temperature' as is_temperature, signal = 'fio2' as is_fio2, signal = 'gcs_verbal' as is_verbal
    from chart_items
    left join limits using (signal)
    left join (from worded_items where text = '*') any_text using (itemid)
), converted as (
    select c.stay_id, c.itemid, c.charttime, c.error, signal, low, high,
        case
            when is_temperature then celsius(c.valuenum)
            when is_fio2 then fraction(c.valuenum)
            when if(is_verbal, trim(c.value) in ('No Response-ETT', '1.0 ET/Trach'), false) then intubated()
            when is_in_words and named.itemid is not null then named.level
            when is_in_words then if(c.value is null, null, level_of_any_text)
            when c.valuenum is not null then c.valuenum * scale
            else within(limit_of(c.value) * scale, low, high)
        end::double as value
    from timed_chartevents c
    join items using (itemid)
    left join worded_items named
        on named.itemid = c.itemid and lower(named.text) = if(is_in_words, lower(trim(c.value)), null)
)
select stay_id, itemid, charttime, signal, value,
    case
        when error = 1 then 'marked as an error'
        when not has_stay(stay_id) then 'no ICU stay'
        when charttime is null then 'no time'
        when value is null or not isfinite(value) then 'no usable value'
        when value not between low and high then 'implausible value'
    end as fault
from converted;
