import numpy as np
import pandas as pd
import pytest

import wardround
from tests.encounters.made_up import TINY, ward
from wardround.simulators.linked import linked_encounters

KEY = ["encounter_id", "source_kind", "source", "target_kind", "target"]
TABLE, NEW = (
    ward(600).query("kind != 'diagnosis' or code < '1'"),
    ward(40, seed=2).query("kind != 'diagnosis' or code < '1'"),
)


@pytest.fixture(scope="module")
def gct(tmp_path_factory):
    return wardround.encounters_train(
        TABLE, "medications", "gct", tmp_path_factory.mktemp("gct"), width=32, epochs=12
    ).path


def links(model, table, **options):
    return wardround.encounters_links(model, table, **options).astype(dict.fromkeys(KEY[1:], str))


@pytest.mark.parametrize(("method", "source"), [("best", "EM"), ("network", "attribution")])
def test_each_drug_is_traced_to_its_own_diagnosis(gct, method, source):
    drugs = links(gct, NEW, method=method).query("target_kind == 'medication'")
    likeliest = drugs.sort_values("weight").drop_duplicates(["encounter_id", "target"], keep="last")
    assert (likeliest["source"].str[-1] == likeliest["target"].str[-1]).all()
    assert len(likeliest) < len(drugs)
    assert set(drugs["method"]) == {source}


@pytest.mark.parametrize("method", ["best", "network"])
def test_every_pair_is_listed_once_and_owes_nothing_to_other_encounters(gct, method):
    twice = pd.concat(
        [NEW, NEW.query("code == 'sodium'").assign(value=1), NEW.head(1).assign(kind="medication", code="new")]
    )
    found = links(gct, twice, method=method).set_index(KEY)["weight"]
    codes = twice[["encounter_id", "kind", "code"]].drop_duplicates()
    pairs, level = codes.merge(codes, on="encounter_id"), {"diagnosis": 0, "medication": 1, "procedure": 1, "lab": 2}
    expected = pairs[pairs["kind_y"].map(level) - pairs["kind_x"].map(level) == 1]
    assert sorted(found.index) == sorted(expected.itertuples(index=False, name=None))
    assert np.allclose(found.groupby(["encounter_id", "target"]).sum(), 1)
    some = links(gct, twice.query("encounter_id % 5 == 0")[::-1], method=method).set_index(KEY)["weight"]
    assert np.allclose(some, found[some.index], atol=1e-4)


def test_an_encounter_with_no_codes_has_no_links(gct):
    assert links(gct, pd.DataFrame({"encounter_id": [1], "kind": "", "code": ""})).empty


def test_the_page_draws_each_block_and_keeps_names_as_text(tmp_path, visit):
    table = TABLE.assign(description="<script>throw 1</script> " + TABLE["code"])
    model = wardround.encounters_train(table, "diagnosis", "transformer", tmp_path / "model", **TINY).path
    number = table.query("code == '03'")["encounter_id"].iloc[0]
    rows = links(model, table, method="attention", encounter=number, page=tmp_path / "page.html", code="03")
    assert np.allclose(rows.groupby(["block", "source"])["weight"].sum(), 1)
    page = visit(tmp_path / "page.html")
    assert page.inner_text("strong") == "<script>throw 1</script> 03"
    assert "Block 3" in page.inner_text("figure")


def test_the_world_follows_its_recipe():
    world = linked_encounters(600, seed=4)
    sizes = world.codes.groupby(["kind", "encounter_id"]).size()
    assert sizes.between(5, 50).all()
    assert sizes.groupby("kind").mean().tolist() == pytest.approx([8.3, 20, 12.8], rel=0.2)
    targets = set(zip(world.links["encounter_id"], world.links["target"], strict=True))
    assert targets == set(world.codes.query("kind != 'diagnosis'")[["encounter_id", "code"]].itertuples(index=False))


def test_links_are_scored_against_the_worlds_own(tmp_path):
    wardround.world_logs("linked-encounters", tmp_path / "world", stays=2500, seed=4)
    model = wardround.encounters_train(
        tmp_path / "world", "medications", "gct", tmp_path / "gct", max_updates=2, **TINY
    ).path
    scores = wardround.encounters_evaluate(tmp_path / "world", model).scores
    found = scores[scores["question"].str.startswith("links")].query("metric == 'aucpr'").set_index("model")["value"]
    assert found[["uniform", "true probabilities"]].tolist() == pytest.approx([0.16, 0.75], abs=0.03)
    assert found["uniform"] < found["counts"] < found["EM"] < found["links (tempered EM)"] < found["true probabilities"]
