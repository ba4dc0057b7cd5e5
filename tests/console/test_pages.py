"""In Chromium. A test fails on any console error, and on any request to another host."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import wardround
from tests.console.conftest import MARKUP


@pytest.fixture
def problems():
    found = []
    yield found
    assert not found


@pytest.fixture
def page(browser, address, problems):
    page = browser.new_page(base_url=address, viewport={"width": 1366, "height": 768})
    expect.set_options(timeout=20_000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.route(
        lambda url: not url.startswith(address), lambda route: (problems.append(route.request.url), route.abort())
    )
    yield page
    page.close()


def percent(share):
    return "<1%" if share < 0.005 else f"{int(100 * share + 0.5)}%"


def recommendation(folder, stay, step, **goals):
    rows = wardround.sepsis_recommend(folder / "sepsis/models/medt-seed0", stay, goals=goals)
    return rows[rows["step"] == step].iloc[0]


def expect_grid(page, row):
    cells = [percent(row[f"p_{action}"]) for action in range(25)]
    expect(page.locator("#grid td")).to_contain_text(cells)
    expect(page.locator(".dose strong")).to_have_text([row["fluid"], row["vasopressor"], cells[row["action"]]])


def test_the_list_is_searched_sorted_and_paged(page, folder, stay):
    steps = pd.read_parquet(folder / "sepsis/cohort/steps.parquet").drop_duplicates("stay_id")
    page.goto("/")
    page.click("#sort-severity")
    first = page.locator("#list tbody tr").first
    expect(first.locator("td").nth(2)).to_have_text(f"{steps['saps2'][steps['split'] == 'test'].max():g}")
    expect(first).to_contain_text("Held out")
    page.click("#later")
    page.click("#later")
    expect(page.locator(".pager")).to_contain_text("Page 3 of")
    expect(first).to_contain_text("Used in training")
    page.select_option("#outcome", "died")
    expect(page.locator(".pager")).to_contain_text(f"{steps['died'].sum():g} in all")
    page.select_option("#outcome", "")
    page.fill("#search", MARKUP)
    expect(page.locator("main")).to_contain_text("Nobody matches")
    page.fill("#search", str(stay["stay_id"][0]))
    page.get_by_role("link", name=str(stay["stay_id"][0])).press("Enter")
    expect(page.locator("h1")).to_have_text(f"Stay {stay['stay_id'][0]}")


def test_clicks_that_come_before_the_answer_all_count(page, stay):
    def click(button, times):
        page.locator(button).evaluate("(button, times) => { while (times--) button.click(); }", times)

    page.goto("/")
    click("#later", 2)
    expect(page.locator(".pager")).to_contain_text("Page 3 of")
    click("#earlier", 5)
    expect(page.locator(".pager")).to_contain_text("Page 1 of")
    click("#later", 50)
    expect(page.locator("#later")).to_be_disabled()
    expect(page.locator("#list tbody tr").first).to_be_visible()
    click("#sort-age", 2)
    expect(page.locator("#sort-age")).to_contain_text("▲")
    page.goto(f"/#/stay?id={stay['stay_id'][0]}&step=1")
    click("#forward", 3)
    expect(page.locator("#now")).to_have_text("Hour 16")


def test_a_stay_hides_what_came_after_until_asked(page, stay):
    page.goto(f"/#/stay?id={stay['stay_id'][0]}&step=3")
    pressure, lactate = (page.locator(f"[data-variable={name}]") for name in ("mean_bp", "lactate"))
    expect(pressure).to_contain_text("mmHg · normal 65–105")  # noqa: RUF001
    expect(pressure.locator("circle")).to_have_count(4)
    expect(page.locator("h1 ~ #outcome")).to_have_count(0)
    page.locator("#step").press("ArrowRight")
    expect(page.locator("#now")).to_have_text("Hour 16")
    expect(pressure.locator("strong")).to_contain_text(f"{stay['mean_bp'][4]:.3g}")
    page.check("#reveal")
    expect(page.locator("h1 ~ #outcome")).to_have_text("Died" if stay["died"][0] else "Survived")
    expect(lactate.locator(".measured")).to_have_count(int(stay["measured_lactate"].sum()))
    expect(lactate.locator(".held")).to_have_count(int(stay["lactate"].count()) - int(stay["measured_lactate"].sum()))


def test_steering_by_keyboard_gives_the_command_lines_doses_and_a_link_keeps_them(page, folder, stay):
    page.goto(f"/#/stay?id={stay['stay_id'][0]}&step=3")
    expect_grid(page, recommendation(folder, stay, 3))
    expect(page.locator("#opinions tbody tr")).to_have_count(4)
    taken = wardround.load(folder / "sepsis/models/medt-seed0").encoding.action_space.actions(stay)[3]
    expect(page.locator("#grid td:has(.mark)")).to_have_attribute("data-action", str(taken))
    page.locator("#goal-cardiovascular").press("End")
    steered = recommendation(folder, stay, 3, cardiovascular=float(page.url.rpartition("=")[2]))
    assert steered["p_0"] != recommendation(folder, stay, 3)["p_0"]
    expect_grid(page, steered)
    expect(page.locator("#warnings .warning").first).to_contain_text("is a guess")
    page.reload()
    expect_grid(page, steered)
    expect(page.locator("#verdict")).to_contain_text("its own goals, not yours")
    page.select_option("#policy", "cql")
    expect(page.locator("#goals")).to_contain_text("takes no goals")


def test_what_if_and_why_keep_the_verdict_in_view(page, folder, stay):
    page.set_viewport_size({"width": 820, "height": 1100})
    page.goto(f"/#/stay?id={stay['stay_id'][0]}&step=3&tab=whatif")
    expect(page.locator("#rollout")).to_contain_text("need not be their effect")
    expect(page.locator("[data-variable=mean_bp] .band")).to_have_count(1)
    page.select_option("#follow", "mine")
    page.select_option("#dose-fluid", "20")
    expect(page.locator("#rollout")).to_contain_text("mL or more, norepinephrine none.")
    expect(page.locator("[data-variable=fluid_ml] .planned")).to_have_count(10)
    page.click("#tab-why")
    why = wardround.sepsis_explain(folder / "sepsis/models/medt-seed0", stay, stay=stay["stay_id"][0], step=3)
    expect(page.locator("#variables tbody td:first-child")).to_have_text(why.variables["label"].head(7).tolist())
    expect(page.locator("#when > div")).to_have_count(4)
    expect(page.locator("#goal-relevance")).to_contain_text("Cardiovascular")
    page.locator("#group-other").scroll_into_view_if_needed()
    expect(page.locator("#verdict")).to_be_in_viewport()
    expect(page.locator("#verdict")).to_contain_text("cannot tell")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_encounters_codes_are_followed_and_switched_off(page, folder):
    codes = pd.read_parquet(folder / "codes.parquet")
    both = codes[codes["code"].isin(["03", "drug 3"]) & (codes["died"] == 1)].groupby("encounter_id").size()
    rows, model = (
        codes[codes["encounter_id"] == both.idxmax()],
        folder / "encounters/models/mortality/transformer-repeat0-fold0",
    )
    page.goto(f"/#/encounters?search={both.idxmax()}")
    page.get_by_role("link", name=str(both.idxmax()), exact=True).click()
    risk = page.locator(".risk strong").last
    expect(risk).to_have_text(f"{wardround.encounters_predict(model, rows)['probability'][0]:.1%}")
    expect(page.locator("#likely-medications tr")).to_have_count(8)
    page.get_by_role("button", name=MARKUP).click()
    expect(page.locator("#ties h2")).to_have_text(MARKUP)
    expect(page.locator("#attention th").last).to_have_text("Block 3")
    links = wardround.encounters_links(model, rows).query("source == '03' and target == 'drug 3'")
    expect(page.locator("#consequences tr", has_text="drug 3")).to_contain_text(
        percent(links["weight"].iloc[0]).strip("<")
    )
    page.get_by_label("Use lactate").uncheck()
    expect(risk).to_have_text(
        f"{wardround.encounters_predict(model, rows[rows['code'] != 'lactate'])['probability'][0]:.1%}"
    )
    expect(page.locator(".risk mark").last).to_contain_text("points")


def test_a_new_patient_gets_the_same_views_and_is_not_kept(page, folder, stay, tmp_path):
    new = stay.head(4).assign(stay_id=MARKUP).drop(columns=["died", "split"])
    new.loc[3, ["fluid_ml", "vasopressor"]] = None
    new.to_excel(tmp_path / "new.xlsx", index=False)
    (tmp_path / "codes.csv").write_text("encounter_id,kind,code,value\nA,lab,lactate,7\nA,diagnosis,03,\n")
    page.goto("/#/new")
    page.set_input_files("#encounter-file", tmp_path / "codes.csv")
    page.get_by_role("link", name="Open encounter A").click()
    expect(page.locator(".risk")).to_have_count(2)
    page.get_by_role("link", name="New patient").click()
    page.set_input_files("#stay-file", tmp_path / "new.xlsx")
    page.get_by_role("link", name=MARKUP).click()
    expect_grid(page, recommendation(folder, stay, 3))
    expect(page.locator("#answer")).to_contain_text("No dose is recorded yet")
    expect(page.locator("h1")).to_have_text(f"Stay {MARKUP}")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("Uploads are not kept")


def test_a_refusal_is_shown_with_its_reason(page, problems):
    page.goto("/#/stay?id=nobody")
    expect(page.get_by_role("alert").first).to_contain_text("no stay 'nobody'")
    # Chromium itself logs every 404.
    problems[:] = [each for each in problems if "404" not in str(each)]


def test_an_overruled_goal_is_shown(page, folder, stay):
    rows = wardround.sepsis_recommend(folder / "sepsis/models/guided-seed0", stay, goals={"cardiovascular": 0})
    row = rows[rows["action"] != rows["unguided_action"]].iloc[0]
    address = f"/#/stay?id={row['stay_id']}&step={row['step']}&goal.cardiovascular=0"
    page.goto(f"{address}&policy=guided")
    alone = wardround.load(folder / "sepsis/models/guided-seed0").encoding.action_space.words(row["unguided_action"])
    expect(page.locator("#overruled")).to_contain_text("The critic overruled your goal.")
    expect(page.locator("#overruled")).to_contain_text(alone.partition(";")[0])
    expect(page.locator(".dose strong").first).to_have_text(row["fluid"])
    expect(page.locator(".goal", has_text="Renal")).to_contain_text("→ any")
    page.select_option("#policy", "medt")
    expect(page.locator("#overruled")).to_have_count(0)
