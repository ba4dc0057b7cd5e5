-- With MEDS labels, an encounter is one label: the latest admission that had begun by its prediction time, as it was
-- known up to and including that time. A label before any admission is an encounter with no codes.

create table labelled as
select row_number() over (order by subject_id, prediction_time, boolean_value) as encounter_id,
    subject_id as patient_id, prediction_time, boolean_value::tinyint as died, age, sex,
    encounter_id as admission, coalesce(hours_between(started, prediction_time), 0) as stay_hours
from labels asof left join (
    -- Of two that began together, always the same one.
    from admissions qualify row_number() over (partition by patient_id, started order by encounter_id) = 1
) on subject_id = patient_id and prediction_time >= started;

create table encounters as
select labelled.* exclude (admission), null::varchar as site, null::double as apache, split, null::varchar as fault
from labelled left join own_splits on subject_id = patient_id;

create view events as
select e.* replace (
    l.encounter_id as encounter_id,
    coalesce(problem, if(hours > l.stay_hours, 'known after the prediction time', null)) as problem
)
from admission_events e left join labelled l on l.admission = e.encounter_id;
