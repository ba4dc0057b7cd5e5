"""Small encounter tables whose rules are known."""

import numpy as np
import pandas as pd

TINY = {"preset": "quick", "width": 16, "epochs": 2}


def ward(count=240, seed=0):
    """Diagnosis d calls for medication d. A high lactate kills. Every third person has two encounters."""
    random, rows = np.random.default_rng(seed), []
    for number in range(1, count + 1):
        illnesses = random.choice(8, random.integers(0, 4), replace=False)
        lactate = random.uniform(0, 8)
        codes = [("diagnosis", f"0{d}", np.nan) for d in illnesses]
        codes += [("diagnosis", f"1{d}", np.nan) for d in illnesses]
        codes += [("medication", f"drug {d}", np.nan) for d in illnesses if random.random() < 0.9]
        codes += [("procedure", f"p{p}", np.nan) for p in random.choice(5, random.integers(0, 3), replace=False)]
        codes += [("lab", "lactate", lactate), ("lab", "sodium", random.normal(140, 4))]
        codes += [
            ("demographic", "age", random.integers(20, 90)),
            ("demographic", random.choice(["female", "male"]), np.nan),
        ]
        person = number - (number % 3 == 0)
        facts = (
            f"person {person}",
            f"site {person % 4}",
            int(lactate + random.normal(0, 0.5) > 6),
            random.uniform(12, 96),
        )
        rows += [
            (number, *facts, *code, 0 if code[0] == "demographic" else random.uniform(0, facts[3])) for code in codes
        ]
    columns = ["encounter_id", "patient_id", "site", "died", "stay_hours", "kind", "code", "value", "hours"]
    return pd.DataFrame(rows, columns=columns)


def chances(predictions):
    """In an order that does not depend on the ranking."""
    return predictions.set_index([name for name in ("encounter_id", "code") if name in predictions]).sort_index()[
        "probability"
    ]
