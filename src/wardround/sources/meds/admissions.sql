-- MEDS has no encounters and no kinds of code, so a code's role is read from its longest listed prefix.
-- An event joins its encounter by hadm_id where it has one, and otherwise by time. A code with no role is never read.

create table roles as
with known as (select code, min(tidy(description)) as description from codes group by all),
longest as (
    select code, first(role order by length(prefix) desc, role) as role, max(length(prefix)) as skipped
    from (select distinct code from data) join prefixes on starts_with(code, prefix)
    group by all
)
select code, role, regexp_full_match(lower(trim(substr(code, skipped + 1), '/')), no_code()) and role not in ('start', 'end')
    and length(code) > skipped as is_placeholder,
    coalesce(description, tidy(replace(substr(code, skipped + 1), '//', ' '))) as description
from longest left join known using (code);

create view rows_with_roles as from memory.main.data left join roles using (code);

create table own_splits as
select distinct subject_id, s.split
from subject_splits join split_spellings s on spelling = lower(trim(subject_splits.split));

create table all_admissions as
with starts as (
    select subject_id, hadm_id, min(time) as started
    from rows_with_roles where role = 'start' and time is not null
    group by subject_id, hadm_id, if(hadm_id is null, time, null)
), ends as (
    select subject_id, hadm_id, time from rows_with_roles where role = 'end'
), spans as (
    select s.subject_id, s.hadm_id, started, min(time) as ended
    from starts s
    left join ends e on e.subject_id = s.subject_id and coalesce(e.hadm_id = s.hadm_id, time > started)
    group by all
), people as (
    select subject_id,
        min(time) filter (code = 'MEDS_BIRTH') as born,
        min(time) filter (code = 'MEDS_DEATH') as death,
        min(sex_of(description)) filter (role = 'sex') as sex
    from rows_with_roles group by all
), outcomes as (
    -- A death or a discharge is often stamped at midnight, so a death on the day of discharge counts.
    select *, coalesce(death::date between started::date and ended::date, false) as is_dead
    from spans left join people using (subject_id) left join own_splits using (subject_id)
)
select
    if(
        count(distinct hadm_id) over () = count(*) over (),
        hadm_id,
        row_number() over (order by subject_id, started, hadm_id)
    ) as encounter_id,
    subject_id as patient_id, hadm_id, started, death,
    hours_between(started, if(is_dead, greatest(death, ended), ended)) as stay_hours,
    is_dead::tinyint as died,
    floor(hours_between(born, started) / 24 / 365.25) as age,
    sex, null::varchar as site, null::double as apache, split,
    case
        when born > started or death::date < started::date then contradictory()
        when not keeps_newborns() and hours_between(born, started) < 28 * 24 then 'newborn'
    end as fault
from outcomes;
