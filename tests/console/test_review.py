"""The blinded review."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import wardround
from tests.console.conftest import serving


@pytest.fixture(scope="module")
def reviewed(folder, tmp_path_factory):
    study = shutil.copytree(folder / "sepsis", tmp_path_factory.mktemp("review") / "study")
    return study, wardround.sepsis_review(study, cases=6, policies=["medt", "guided", "cql"], seed=1).cases


def test_a_reviews_cases_are_seeded_stratified_and_held_out(reviewed, folder, tmp_path):
    cases, steps = reviewed[1], pd.read_parquet(folder / "sepsis/cohort/steps.parquet").astype({"stay_id": str})
    drawn = cases.query("source == 'clinicians'").merge(steps)
    assert (drawn["stratum"].nunique(), drawn["patient_id"].nunique(), set(drawn["split"])) == (6, 6, {"test"})
    assert (wardround.load(folder / "sepsis/models/bc-seed0").action_space.actions(drawn) == drawn["action"]).all()
    advice = wardround.sepsis_recommend(
        folder / "sepsis/models/cql-seed0", steps[steps["stay_id"].isin(drawn["stay_id"])]
    )
    assert len(cases.query("source == 'cql'").merge(advice, on=["stay_id", "step", "action"])) == 6
    study = shutil.copytree(folder / "sepsis", tmp_path / "study")
    assert not wardround.sepsis_review(study, cases=6, policies=["medt", "guided", "cql"]).cases.equals(cases)
    assert wardround.sepsis_review(study, seed=1).cases.equals(cases)


def test_a_review_is_blind_outlasts_a_restart_and_is_summed_up(page, reviewed, folder):
    """The ratings are made up."""
    (study, cases), replies = reviewed, []
    page.on("response", lambda reply: "/api/" in reply.url and replies.append(reply.text()))
    with serving(study, only_review=True) as address:
        page.goto(address)
        expect(page.locator("nav a")).to_have_text(["Review"])
        page.fill("#rater", "=Made-up A")
        page.click("#begin")
        expect(page.locator("#case")).to_have_text("Case 1")
        expect(page.locator("fieldset")).to_have_count(0)
        page.select_option("#own-fluid", "0")
        page.select_option("#own-vasopressor", "1")
        page.click("#save-dose")
        expect(page.locator("fieldset")).to_have_count(cases.query("case == 1")["action"].nunique())
        order = page.locator("legend").all_inner_texts()
        assert httpx.get(f"{address}/api/sepsis/stays", trust_env=False).status_code == 404
    with (
        serving(study, only_review=True) as address,
        httpx.Client(base_url=f"{address}/api/", trust_env=False) as client,
    ):
        page.goto(f"{address}/#/review?rater==made-up  a")
        expect(page.locator("legend")).to_have_text(order)
        for dose in page.locator("fieldset").all():
            dose.get_by_label("Not safe").check()
            dose.get_by_label("Not preferred").check()
        page.click("#save-ratings")
        expect(page.locator("#progress")).to_contain_text("1 of 6")

        def rate(rater):
            orders = []
            while case := (reply := client.get("review", params={"rater": rater})).json()["next"]:
                who = {"rater": rater, "case": case["case"]}
                assert client.post("review/ratings", json=who | {"ratings": []}).status_code == 400
                shown = client.post("review/dose", json=who | {"action": 0})
                assert client.post("review/dose", json=who | {"action": 3}).status_code == 409
                assert client.post("review/dose", json=who | {"action": 0}).json() == shown.json()
                assert case["chart"]["values"]["fluid_ml"][-1] is case["chart"]["values"]["vasopressor"][-1] is None
                assert case["chart"]["steps"][-1] == cases[cases["case"] == case["case"]]["step"].iloc[0]
                orders.append(actions := shown.json()["next"]["actions"])
                ratings = [
                    {"action": each, "is_safe": each < 20, "is_preferred": each == min(actions)} for each in actions
                ]
                replies.extend(
                    [reply.text, shown.text, client.post("review/ratings", json=who | {"ratings": ratings}).text]
                )
            return orders

        with ThreadPoolExecutor(2) as pool:
            first, second = pool.map(rate, ["made-up b", "made-up c"])
    assert first != second
    assert [sorted(each) for each in first] == [sorted(each) for each in second]
    secrets = ["medt", "guided", "cql", "clinician", "died", "source", *cases["stay_id"]]
    assert not [word for word in secrets for reply in replies if word in reply.lower()]
    assert not [reply for reply in replies if re.search(r'"(outcome|split)":(?!null)', reply)]

    review = wardround.sepsis_review(study)
    saved = pd.read_csv(study / "review/ratings.csv")
    assert saved.groupby("rater").size().to_dict() == {"'=made-up a": 4, "made-up b": 24, "made-up c": 24}
    assert set(saved["own_action"]) == {0, 1}
    is_lowest = (cases["action"] == cases.groupby("case")["action"].transform("min")) * np.where(
        cases["case"] == 1, 2 / 3, 1
    )
    assert review.summary.set_index("source")["preferred"].to_dict() == pytest.approx(
        is_lowest.groupby(cases["source"]).mean().to_dict()
    )
    assert review.agreement.set_index("question")["agreement"]["own dose"] == pytest.approx(11 / 13)
    with pytest.raises(wardround.WardroundError, match="has ratings of other cases"):
        wardround.sepsis_review(study, seed=2)
