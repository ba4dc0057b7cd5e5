-- Millions of events say a few thousand things. Each thing gets a number, so that no later step handles text by the row.

create view worded as
select * replace (if(isfinite(value), value, null) as value, if(isfinite(value), null, result) as result),
    coalesce(isfinite(value), false) as has_value
from events;

create table entries as
select row_number() over () as entry, *
from (select distinct source, kind, system, code, has_value, result, unit, description, problem from worded);

create table sightings as
select entry, encounter_id, value, hours
from worded w join entries e
    on (w.source, w.kind, w.system, w.code, w.has_value, w.result, w.unit, w.description, w.problem)
    is not distinct from (e.source, e.kind, e.system, e.code, e.has_value, e.result, e.unit, e.description, e.problem);
