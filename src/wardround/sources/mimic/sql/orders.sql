-- The intravenous orders of each drug that a protocol names. That it was given is not checked.

create view order_rows as
select stay, treatment as name, treatment as concept, epoch(starttime) as start, epoch(stoptime) as stop,
    orders_are_dates() as start_is_date, orders_are_dates() as stop_is_date
from prescriptions
join wanted_drugs on contains(lower(drug), name_part)
join stays using (hadm_id)
where upper(route) like 'IV%';
