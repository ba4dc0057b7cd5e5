-- What is kept, and why the rest is not. With a cut-off, nothing here depends on what came after it,
-- except that the encounter must still be under way.

create table selection as
select *,
    case
        when patient_id is null then 'no patient id'
        when stay_hours is null then 'no start or no end'
        when stay_hours < 0 then 'ends before it starts'
        when stay_hours <= cut_off() then 'over by the cut-off'
    end as reason
from encounters;

create view judged as
select events.*,
    case
        when problem is not null then problem
        when selection.encounter_id is null then 'in no encounter'
        when reason is not null then 'its encounter is left out'
        when code is null then 'no code'
        when kind = 'lab' and not coalesce(isfinite(value), false) and result is null then 'no result'
        when hours is null then 'no time'
        when hours > stay_hours then 'known after discharge'
        when hours > cut_off() then 'known after the cut-off'
        else 'kept'
    end as fate
from events left join selection using (encounter_id);

-- A result in words is a code of its own. Repeats become one row, at the earliest time.
create table kept as
with results as (
    select *, if(kind = 'lab' and not coalesce(isfinite(value), false), ' = ' || lower(result), '') as words
    from judged where fate = 'kept'
), worded as (
    select * replace (
        code || words as code,
        description || words as description,
        if(words = '', value, null) as value,
        if(words = '', tidy(unit), null) as unit
    )
    from results
)
select source, encounter_id, kind, system, code, value, unit,
    min(description) as description, min(hours) as hours, count(*) as copies
from worded group by all;

create view fates as
from (
    select source, fate, count(*) as "rows" from judged where fate <> 'kept' group by all
    union all select source, 'kept', count(*) from kept group by all
    union all select source, 'repeats a kept row', sum(copies - 1)::bigint from kept group by all
)
where "rows" > 0;

create view coded as
with spellings as (select kind, system, code, description, count(*) as uses from kept group by all),
names as (
    select kind, system, code,
        coalesce(
            first(description order by uses desc, description) filter (description is not null),
            if(system in ('name', 'eICU'), code, system || ' ' || code)
        ) as description
    from spellings group by kind, system, code
), every_row as (
    select encounter_id, kind, system, code, value, unit, names.description, hours
    from kept join names using (kind, system, code)
    union all by name
    select encounter_id, 'demographic' as kind, 'age' as code, age as value, 'years' as unit, 'Age' as description,
        0 as hours
    from selection where age is not null
    union all by name
    select encounter_id, 'demographic' as kind, sex as code, 'Sex: ' || sex as description, 0 as hours
    from selection where sex is not null
)
select encounter_id, patient_id, kind, system, code, value, unit, description, hours, site, died, apache,
    if(cut_off() is null, stay_hours, null) as stay_hours
from selection left join every_row using (encounter_id)
where reason is null;
