-- When each drug that a protocol names was on intravenous order. That it was given is not checked.
-- An order that has only dates is known when its first day ends, and runs to the end of its last.

create table orders as
select distinct stay_id, treatment,
    epoch(starttime) + orders_are_dates()::int * 86400 as start,
    epoch(coalesce(stoptime, outtime)) + orders_are_dates()::int * 86400 as stop
from prescriptions
join wanted_drugs on contains(lower(drug), name_part)
join icustays using (hadm_id)
where upper(route) like 'IV%' and stop > start;
