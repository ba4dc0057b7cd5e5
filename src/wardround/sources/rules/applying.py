"""From some people's rows to their records."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from wardround.sources.records import Records, Wanted
from wardround.sources.rows import EVENTS, INFUSIONS, MEASUREMENTS, LongTable, Rows
from wardround.sources.rules.doses import dose_records
from wardround.sources.rules.events import event_records
from wardround.sources.rules.measurements import COLUMNS, measurement_records, oxygenation, rows_of, signal_names
from wardround.sources.rules.stays import completed, stay_records
from wardround.sources.rules.tally import Tally


def records_of(rows: Rows, wanted: Wanted, unrecorded: Mapping[str, str], tally: Tally) -> Records:
    stays, signals = completed(rows.stays), signal_names(wanted.items)
    # They are most of the rows, so their tables are joined only once, at the end.
    measured = [
        measurement_records(table.completed(MEASUREMENTS), signals, tally)
        for table in list(rows.measurements) or [LongTable.joined([], MEASUREMENTS)]
    ]
    events = event_records(LongTable.joined(rows.events, EVENTS), stays, signals, tally)
    weights = rows_of("weight", measured, signals).query("plausible")
    infusions = LongTable.joined(rows.infusions, INFUSIONS)
    doses = dose_records(infusions, stays, weights, wanted, tally, has_gaps=rows.has_gaps_in_intake)

    parts = (*measured, oxygenation(measured, signals), events.statuses)
    measurements = pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in COLUMNS}, copy=False)
    measurements["signal"] = pd.Categorical.from_codes(measurements["signal"], signals, validate=False)
    tables = {"measurements": measurements, "antibiotics": events.antibiotics, "cultures": events.cultures}
    ids = pd.Index(stays["stay_id"])
    for name, table in (tables | doses._asdict()).items():
        stay_id = pd.Categorical.from_codes(table["stay"], ids, validate=False)
        tables[name] = table.drop(columns="stay").assign(stay_id=stay_id).reset_index(drop=True)
    if rows.diagnoses is not None:
        tables["diagnoses"] = rows.diagnoses
    return Records(stay_records(stays), unrecorded=unrecorded, **tables)
