-- How many rows of each item and unit were kept, and why the others were not.

create view dispositions as
with labs as (
    select itemid, count(*) as "rows", count(charttime) as timed from labevents group by all
), near as (
    select itemid, count(*) as near from lab_rows group by all
), judged as (
    select 'chartevents' as source, itemid, fault as disposition, count(*) as "rows" from chart_rows group by all
    union all by name
    select 'labevents' as source, itemid, unknown_unit as unit, count(*) as "rows",
        coalesce(fault, if(at_limit is null, null, 'kept, at the limit of its assay')) as disposition
    from lab_rows group by all
    union all by name
    select 'labevents' as source, itemid,
        unnest(['no time', 'not near an ICU stay']) as disposition, unnest(["rows" - timed, timed - coalesce(near, 0)]) as "rows"
    from labs join labs_items using (itemid) left join near using (itemid)
    union all by name select 'outputevents' as source, itemid, fault as disposition from urine_rows
    union all by name select source, itemid, unit, disposition from fluid_rows
    union all by name select source, itemid, unit, disposition from vasoactive_rows
    union all by name select 'prescriptions' as source, disposition from prescription_rows
    union all by name select 'microbiologyevents' as source, disposition from culture_rows
), labels as (
    select itemid, label from chart_items
    union select itemid, label from labs_items
    union select itemid, label from urine_items
    union select itemid, label from fluids_items
    union select itemid, label from vasoactives_items
)
select source, itemid, label, unit, coalesce(disposition, 'kept') as fate, "rows"
from (select source, itemid, unit, disposition, sum(coalesce("rows", 1))::bigint as "rows" from judged group by all)
left join labels using (itemid)
-- Every laboratory row is read, since encounters need them all.
union all by name
select 'labevents' as source, 'item not used' as fate, coalesce(sum("rows"), 0)::bigint as "rows"
from labs anti join labs_items using (itemid);
