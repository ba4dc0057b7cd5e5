-- Labs are most of MIMIC's events. They are numbered as in numbering.sql, but by their item ids, which is faster.

create view results as
select *, coalesce(isfinite(valuenum), false) as has_value, if(has_value, null, value) as words from labevents;

create table lab_entries as
select (select count(*) from entries) + row_number() over () as entry, *
from (select distinct itemid, has_value, words, valueuom from results);

insert into entries by name
select entry, 'labevents' as source, 'lab' as kind, 'MIMIC item' as system, itemid::varchar as code, has_value,
    nullif(tidy(words), '___') as result, valueuom as unit, title as description
from lab_entries left join tests using (itemid);

insert into sightings
with numbered as materialized (
    select entry, subject_id, hadm_id, charttime, greatest(charttime, storetime) as known,
        if(r.has_value, valuenum, null) as value
    from results r join lab_entries e
        on r.itemid is not distinct from e.itemid and r.has_value = e.has_value
        and r.words is not distinct from e.words and r.valueuom is not distinct from e.valueuom
)
select entry, encounter_id, value, hours_between(started, known)
from numbered left join encounters on hadm_id = encounter_id where hadm_id is not null
union all
-- Results from the emergency room have no admission id, and join the admission that they were drawn in.
select entry, if(hours_between(started, charttime) <= stay_hours, encounter_id, null), value, hours_between(started, known)
from (from numbered where hadm_id is null) asof left join encounters on subject_id = patient_id and charttime >= started;
