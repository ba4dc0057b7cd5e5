-- How many rows of each item and unit were kept, and why the others were not.

create view dispositions as
with judged as (
    select 'chartevents' as source, itemid, disposition from chart_rows
    union all by name
    select 'labevents' as source, itemid, unknown_unit as unit,
        if(disposition = 'kept' and at_limit is not null, 'kept, at the limit of its assay', disposition) as disposition
    from lab_rows
    union all by name select 'outputevents' as source, itemid, disposition from urine_rows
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
select source, itemid, label, unit, disposition as fate, "rows"
from (select source, itemid, unit, disposition, count(*) as "rows" from judged group by all)
left join labels using (itemid)
-- Every laboratory row is read, since encounters need them all.
union all by name
select 'labevents' as source, 'item not used' as fate,
    (select count(*) from labevents) - (select count(*) from lab_rows) as "rows";
