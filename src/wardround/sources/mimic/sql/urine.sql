-- Urine, in mL. Irrigant that goes into the bladder counts against what comes out.
-- Theatre and recovery-room output is not read.

create table urine_rows as
select stay_id, itemid, charttime,
    if(kind = 'before_icu', 'urine_before_icu', 'urine')::signal_name as signal,
    if(kind = 'irrigant_in', -abs(o.value), o.value) as ml,
    case
        when iserror = 1 then 'marked as an error'
        when not has_stay(stay_id) then 'no ICU stay'
        when charttime is null then 'no time'
        when row_number() over (partition by stay_id, itemid, charttime, o.value, iserror) > 1 then 'repeats another row'
        when o.value is null or not isfinite(o.value) then 'no usable value'
        when kind = 'urine' and (o.value < 0 or o.value >= 5000) or abs(o.value) > 50000 then 'implausible value'
    end as fault
from timed_outputevents o join urine_items using (itemid);
