-- Without MEDS labels, an encounter is an admission.

create view encounters as from admissions;
create view coded_events as from admission_events;
