-- How many rows of each item and unit were kept, and why the others were not.

create view fates as
with judged as (
    select 'chartevents' as source, itemid, fate from chart_rows
    union all by name
    select 'labevents' as source, itemid, unknown_unit as unit,
        if(fate = 'kept' and at_limit is not null, 'kept, at the limit of its assay', fate) as fate
    from lab_rows
    union all by name select 'outputevents' as source, itemid, fate from urine_rows
    union all by name select source, itemid, unit, fate from fluid_rows
    union all by name select source, itemid, unit, fate from vasoactive_rows
    union all by name select 'prescriptions' as source, fate from prescription_rows
    union all by name select 'microbiologyevents' as source, fate from culture_rows
), labels as (
    select itemid, label from chart_items
    union select itemid, label from labs_items
    union select itemid, label from urine_items
    union select itemid, label from fluids_items
    union select itemid, label from vasoactives_items
)
select source, itemid, label, unit, fate, "rows"
from (select source, itemid, unit, fate, count(*) as "rows" from judged group by all)
left join labels using (itemid)
-- Every laboratory row is read, since encounters need them all.
union all by name
select 'labevents' as source, 'item not used' as fate,
    (select count(*) from labevents) - (select count(*) from lab_rows) as "rows";
