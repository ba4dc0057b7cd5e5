"""A protocol means what its author meant, however it was typed and saved, or it is refused."""

import numpy as np
import pytest

from wardround import WardroundError
from wardround.cohorts.protocol.expressions import Expression
from wardround.cohorts.protocol.protocol import Protocol

COLUMNS = {"a": np.array([1, 2000, np.nan]), "b": np.array([0.0, 1, 5]), "flag": np.array([0.0, 1, 1])}
TEXT = """title = "Réanimation: the patient's fluid"

[cohort]
outcome = "28d"
follow_up_hours = 8

[eligibility]
"Choc sévère" = "lactate >= 2 and not comfort_care"

[variables]
protein = "albumin"

[strategies."Less fluid"]
hours = 8
fluid_ml = "min(fluid_ml, 250)"
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("MIN(A,1000)", [1, 1000, np.nan]),
        ("max(a/2,100)", [100, 1000, np.nan]),
        ("min(a, b, 3)", [0, 1, np.nan]),
        ("B ≥ 1 AND Flag == TRUE", [0, 1, 1]),
        ("2 \N{MULTIPLICATION SIGN} b \N{MINUS SIGN} 1", [-1, 1, 9]),
        ("5 > b >= 1", [0, 1, 0]),
        ("a / b > 1", [np.nan, 1, np.nan]),
        ("min(a / b, 3)", [np.nan, 3, np.nan]),
        ("500 * (b > 0) if flag else 1.125", [1.125, 500, 500]),
    ],
)
def test_what_is_clear_is_read_as_meant(text, expected):
    np.testing.assert_array_equal(Expression(text)(COLUMNS, 3), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min(a, 1,000)", "cannot be part of a number"),
        ("min(a, 1, 500)", "cannot be part of a number"),
        ("max(a, 0,25)", "cannot be part of a number"),
        ("min(a, 0,5 * b)", "cannot be part of a number"),
        ("max(a * 1,5, b)", "cannot be part of a number"),
        ("0,25", "like 1000 and 0.25"),
        ("min(a, 1.000)", "could be 1 or 1000"),
        ("min(a, 250-500)", "looks like a range"),
        ("a < 90/60", "looks like a blood pressure"),
        ("a > 2 < 4", "no single comparison or range"),
        ("a > 2 > 1", "no single comparison or range"),
        ("a == b == 1", "no single comparison or range"),
        ("b == 3 or 4", "whole condition"),
        ("b > 4 and 500", "whole condition"),
        ("a or b > 2", "'a' is read as yes or no"),
        ("not b", "'b' is read as yes or no"),
        ("1 if a - b else 0", "'a - b' is read as yes or no"),
        ("a > 1 # high\nand b > 0", "would hide"),
        ("a > 1 & b > 0", "the words and, or and not"),
        ("a ^ 2", "as a product"),
        ("a = 1", "Compare with =="),
        ("a * 50%", "as a fraction"),
        ("a - 50% + b", "as a fraction"),
        ("a > '2'", "column of words"),
        ("1e999", "may hold only"),
    ],
)
def test_what_could_mean_something_else_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        Expression(text)(COLUMNS, 3)


def test_a_rule_must_be_a_condition():
    with pytest.raises(WardroundError, match="such as b > 0"):
        Expression("b", is_rule=True)(COLUMNS, 3)


def meaning(protocol):
    rules = {name: rule.names for name, rule in protocol.rules.items()}
    dose = protocol.doses["Less fluid"]["fluid_ml"]({"fluid_ml": np.array([100.0, 900])}, 2).tolist()
    concepts = {name: variable.concept for name, variable in protocol.variables.items()}
    return protocol.sections.title, protocol.settings, rules, concepts, dose


MEANT = (
    "Réanimation: the patient's fluid",
    {"outcome": "28d", "max_steps": 2},
    {"Choc sévère": ["comfort_care", "lactate"]},
    {"comfort_care": "comfort_care", "protein": "albumin"},
    [100, 250],
)


def in_quotes(opening, closing):
    parts = TEXT.split('"')
    return "".join(opening + part + closing if place % 2 else part for place, part in enumerate(parts))


def in_capitals():
    text = TEXT
    for name in ("title", "cohort", "outcome", "28d", "lactate", "not ", "protein", "albumin", "fluid_ml", "hours"):
        text = text.replace(name, name.upper())
    return text


SAVED = {
    "UTF-8 with a mark": TEXT.encode("utf-8-sig"),
    "Windows-1252": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "carriage returns": TEXT.replace("\n", "\r").encode(),
    "Word's quotes": in_quotes("\u201c", "\u201d").replace(" = ", "\xa0= ").encode("cp1252"),
    "German quotes": in_quotes("\u201e", "\u201c").encode(),
    "single quotes": in_quotes("\u2018", "\u2019").encode(),
    "one quote retyped": in_quotes('"', "\u201d").encode(),
    "capitals": in_capitals().encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_protocol_as_people_save_it(way, tmp_path):
    (tmp_path / "p.toml").write_bytes(SAVED[way])
    assert meaning(Protocol(tmp_path / "p.toml")) == MEANT


def test_a_dict_is_a_protocol_whose_text_says_the_same(tmp_path):
    protocol = Protocol(
        {
            "title": MEANT[0],
            "cohort": {"outcome": "28d", "follow_up_hours": np.int64(8)},
            "eligibility": {"Choc sévère": "lactate >= 2 and not comfort_care"},
            "variables": {"protein": "albumin"},
            "strategies": {"Less fluid": {"hours": 8, "fluid_ml": "min(fluid_ml, 250)"}},
        }
    )
    (tmp_path / "p.toml").write_text(protocol.file.text, encoding="utf-8")
    assert meaning(protocol) == meaning(Protocol(tmp_path / "p.toml")) == MEANT
    with pytest.raises(WardroundError, match=r"at eligibilty: .*Did you mean 'eligibility'"):
        Protocol({"eligibilty": {"a": "b"}})
    with pytest.raises(WardroundError, match="Give functions as strategies"):
        Protocol({"half": lambda rows: rows})


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ("fluid_ml = 1.000", "line 15: 1.000 could be 1 or 1000"),
        ("fluid_ml = 0,25", "line 15.*like 1000 or 0.25"),
        ("fluid_ml = 0\nFluid_mL = 500", "line 15: 'fluid_ml' is given twice"),
        ('FLUID_ML = "min(fluid_ml, 1,000)"', "line 15: .*part of a number"),
    ],
)
def test_a_doubtful_dose_is_refused_with_its_line(last_line, message, tmp_path):
    text = TEXT.replace('fluid_ml = "min(fluid_ml, 250)"', last_line)
    (tmp_path / "p.toml").write_text(text, encoding="utf-8")
    with pytest.raises(WardroundError, match=message):
        Protocol(tmp_path / "p.toml")


def test_follow_up_lasts_as_many_hours_at_another_step():
    assert [Protocol("CLASSIC").settings_at(hours)["max_steps"] for hours in (None, 1)] == [6, 24]
