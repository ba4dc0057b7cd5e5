"""What a page should show, by the command line's functions."""

from playwright.sync_api import expect

import wardround


def percent(share):
    return "<1%" if share < 0.005 else f"{int(100 * share + 0.5)}%"


def recommendation(folder, stay, step, **goals):
    rows = wardround.sepsis_recommend(folder / "sepsis/models/medt-seed0", stay, goals=goals)
    return rows[rows["step"] == step].iloc[0]


def expect_grid(page, row):
    cells = [percent(row[f"p_{action}"]) for action in range(25)]
    expect(page.locator("#grid td")).to_contain_text(cells)
    expect(page.locator(".dose strong")).to_have_text([row["fluid"], row["vasopressor"], cells[row["action"]]])
