-- Each database's script makes two tables, which numbering.sql and selection.sql read. Hours count from the encounter's start.
--   encounters: encounter_id, patient_id, stay_hours, died, started, death, age, sex, ethnicity, site, apache, split,
--     fault (why it is left out)
--   coded_events: source, encounter_id, kind, system, code, value, result, unit, description, hours (when known), problem

create type disposition as enum (
    'kept', 'in no encounter', 'its encounter is left out', 'no time', 'known after discharge', 'known after the cut-off'
);
create macro hours_between(earlier, later) as (epoch(later) - epoch(earlier)) / 3600;
-- Looking is several times faster than replacing, and nearly all text is tidy already.
create macro tidy(text) as
    nullif(if(regexp_matches(text, '^ | $|  |[^ -~]'), trim(regexp_replace(text, '\s+', ' ', 'g')), text), '');
create macro sex_of(text) as
    case when lower(trim(text)) in ('f', 'female') then 'female' when lower(trim(text)) in ('m', 'male') then 'male' end;
-- Ages over 89 are hidden, as about 300 in MIMIC-III and as '> 89' in eICU. Their median is 91.
create macro very_old() as 91;
