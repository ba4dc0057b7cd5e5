-- Laboratory results, with when they were reported (MIMIC-IV). Gases count only if arterial.
-- They join stays by person and time, since emergency-room results have no admission id.

-- Most results are far from any ICU stay, and are only counted.
create table near_labs as
with items as (
    select itemid, signal = 'specimen' as is_specimen, signal in ('ph', 'pao2', 'paco2', 'base_excess') as is_gas
    from labs_items
)
select stay, specimen_id, itemid, charttime, storetime, valuenum, valueuom, is_specimen, is_gas,
    coalesce(l.hadm_id = s.hadm_id, false) as same_admission, coalesce(charttime <= taken_until, false) as again,
    if(is_specimen, first_sentence(value_or_comment(value, comments)) = 'art', false) as says_arterial,
    if(valuenum is null and not is_specimen, limit_of(value_or_comment(value, comments)), null) as said_limit
from labevents l
join items using (itemid)
join lab_spans s on s.subject_id = l.subject_id and charttime between earliest and latest;

create view lab_rows as
with arterial as (
    select stay, charttime, specimen_id, max(storetime) as storetime from near_labs where says_arterial group by all
)
select l.stay, itemid, epoch(l.charttime) as time, coalesce(l.specimen_id, 0) as identity,
    epoch(greatest(l.storetime, case when is_gas then a.storetime end)) as known,
    coalesce(valuenum, said_limit) as value, said_limit is not null as at_limit, valueuom as unit,
    is_gas and a.stay is null as is_venous, same_admission, again
from near_labs l
left join arterial a on a.stay = l.stay and a.charttime = l.charttime and a.specimen_id is not distinct from l.specimen_id
where not is_specimen;

-- Every laboratory row is read, since encounters need them all.
create view labs_left_out as
with every_row as (
    select itemid, count(*) as "rows", count(charttime) as timed from labevents group by all
), near as (
    select itemid, count(*) as near, any_value(is_specimen) as is_specimen from near_labs where not again group by all
)
select 'labevents' as source, itemid, label as name, unnest(['no time', 'not near an ICU stay', 'kept']) as disposition,
    unnest(["rows" - timed, timed - coalesce(near, 0), if(is_specimen, near, 0)]) as "rows"
from every_row join labs_items using (itemid) left join near using (itemid)
union all by name
select 'labevents' as source, 'item not used' as disposition, coalesce(sum("rows"), 0)::bigint as "rows"
from every_row anti join labs_items using (itemid);
