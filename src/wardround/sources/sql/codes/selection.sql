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
create table tallied as
with worded as (
    select *, kind = 'lab' and not coalesce(isfinite(value), false) as is_worded, fate = 'kept' as is_kept from judged
)
select source, fate, if(is_kept, encounter_id, null) as encounter_id, kind, system,
    case when not is_kept then null when is_worded then code || ' = ' || lower(result) else code end as code,
    if(is_kept and not is_worded, value, null) as value,
    if(is_kept and not is_worded, tidy(unit), null) as unit,
    min(if(is_worded, description || ' = ' || lower(result), description)) as description,
    min(hours) as hours,
    count(*) as copies
from worded group by 1, 2, 3, 4, 5, 6, 7, 8;

create view kept as from tallied where fate = 'kept';

create view fates as
with sums as (select source, fate, count(*) as distinct_rows, sum(copies)::bigint as "rows" from tallied group by all)
from (
    select source, fate, if(fate = 'kept', distinct_rows, "rows") as "rows" from sums
    union all select source, 'repeats a kept row', "rows" - distinct_rows from sums where fate = 'kept'
)
where "rows" > 0;

create view held as select kind, system, code, count(distinct encounter_id) as held from kept group by all;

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
