-- With MEDS labels, an encounter is one label: the latest admission that had begun by its prediction time, as it was
-- known up to and including that time. A label before any admission is an encounter with no codes.

create table all_labelled as
select row_number() over (order by subject_id, prediction_time, boolean_value) as encounter_id,
    subject_id as patient_id, prediction_time, boolean_value::tinyint as died, age, sex, started,
    encounter_id as admission, coalesce(hours_between(started, prediction_time), 0) as stay_hours
from labels asof left join (
    -- Of two that began together, always the same one.
    from all_admissions qualify row_number() over (partition by patient_id, started order by encounter_id) = 1
) on subject_id = patient_id and prediction_time >= started;
