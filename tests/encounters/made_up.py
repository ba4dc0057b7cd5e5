"""Small encounter tables whose rules are known."""

import numpy as np
import pandas as pd

TINY = {"preset": "quick", "blocks": 3, "width": 16, "epochs": 2}


def ward(count=240, seed=0):
    """Diagnosis d calls for medication d. A high lactate kills. Every third person has two encounters."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(1, count + 1):
        illnesses = rng.choice(8, rng.integers(0, 4), replace=False)
        lactate = rng.uniform(0, 8)
        codes = [("diagnosis", f"0{d}", np.nan) for d in illnesses]
        codes += [("diagnosis", f"1{d}", np.nan) for d in illnesses]
        codes += [("medication", f"drug {d}", np.nan) for d in illnesses if rng.random() < 0.9]
        codes += [("procedure", f"p{p}", np.nan) for p in rng.choice(5, rng.integers(0, 3), replace=False)]
        codes += [("lab", "lactate", lactate), ("lab", "sodium", rng.normal(140, 4))]
        codes += [
            ("demographic", "age", rng.integers(20, 90)),
            ("demographic", rng.choice(["female", "male"]), np.nan),
        ]
        person = number - (number % 3 == 0)
        facts = (
            f"person {person}",
            f"site {person % 4}",
            int(lactate + rng.normal(0, 0.5) > 6),
            rng.uniform(12, 96),
        )
        rows += [(number, *facts, *code, 0 if code[0] == "demographic" else rng.uniform(0, facts[3])) for code in codes]
    columns = ["encounter_id", "patient_id", "site", "died", "stay_hours", "kind", "code", "value", "hours"]
    return pd.DataFrame(rows, columns=columns)


def probabilities(predictions):
    """In an order that does not depend on the ranking."""
    return predictions.set_index([name for name in ("encounter_id", "code") if name in predictions]).sort_index()[
        "probability"
    ]
