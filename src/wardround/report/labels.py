"""The field's terms for the names that stored tables keep."""

_LABELS = {
    "linear": "logistic regression (linear)",
    "trees": "gradient boosting (trees)",
    "popularity": "prevalence baseline",
    "control: mean pressure below 65": "control: treat if MAP is under 65",
}


def label(name: object) -> str:
    return _LABELS.get(str(name), str(name))
