import { change, link } from "./address.js";
import { get } from "./api.js";
import { badge, bar, cautions, h, number, put, quiet, region, select, table } from "./dom.js";

const PAGE_SIZE = 25;
const outcomeWord = (died) => (died == null ? "Unknown" : died ? h("strong", {}, "Died") : "Survived");
const person = (age, sex) => [age != null && number(Math.floor(age)), sex].filter(Boolean).join(", ") || "–";

export function stayList(main, { sepsis }, state) {
  const widest = Math.max(1, ...sepsis.treatments.map(({ levels }) => levels.length - 1));
  const sex = (row) => row.female != null && (row.female ? "female" : "male");
  return list(main, state, {
    title: "Stays",
    study: sepsis,
    path: "sepsis/stays",
    sort: "disagreement",
    hasDeaths: sepsis.is_survival,
    note: `Disagreement is the mean distance, in dose levels, between the clinician and the policy "${sepsis.policies[0].label}". A stay opens where it is greatest.`,
    columns: [
      ["stay_id", "Stay", (row) => h("a", { href: link("stay", { id: row.stay_id, step: row.step }) }, row.stay_id)],
      ["age", "Age, sex", (row) => person(row.age, sex(row))],
      ["severity", `${sepsis.severity} at the start`, (row) => number(row.severity)],
      ["steps", "Steps", (row) => row.steps],
      ["outcome", sepsis.is_survival ? "Outcome" : "Return", (row) => (sepsis.is_survival ? outcomeWord : number)(row.outcome)],
      ["disagreement", "Disagreement", (row) => [bar(Math.min(1, row.disagreement / widest)), row.disagreement?.toFixed(1)]],
    ],
  });
}

export function encounterList(main, { encounters }, state) {
  return list(main, state, {
    title: "Encounters",
    study: encounters,
    path: "encounters",
    sort: "codes",
    hasDeaths: true,
    columns: [
      ["encounter_id", "Encounter", (row) => h("a", { href: link("encounter", { id: row.encounter_id }) }, row.encounter_id)],
      ["age", "Age, sex", (row) => person(row.age, row.sex)],
      ["codes", "Codes", (row) => row.codes],
      ["died", "Outcome", (row) => outcomeWord(row.died)],
    ],
  });
}

function list(main, first, { title, study, path, sort, hasDeaths, note, columns }) {
  const results = h("div", { class: "card" });
  const search = (event) => change({ search: event.target.value, page: null });
  const outcomes = [["", "Any"], ["died", "Died"], ["survived", "Survived"]];
  const filters = [
    h("label", { class: "field" }, "Find an id", h("input", { id: "search", type: "search", value: first.search, oninput: search })),
    hasDeaths && select("outcome", "Outcome", outcomes, first.outcome, (outcome) => change({ outcome, page: null })),
  ];
  put(main, h("h1", {}, title), quiet(study.description), cautions(study.caveats), h("div", { class: "row" }, filters), results, note && quiet(note));

  // Clicks count from what was last asked for, which may not be drawn yet.
  let asked;

  function header(query, [name, text]) {
    const isSorted = query.sort === name;
    const resort = () => change({ sort: name, order: asked.sort === name && asked.descending ? "up" : null, page: null });
    const arrow = isSorted && (query.descending ? " ▼" : " ▲");
    return h("button", { id: `sort-${name}`, class: "plain", "aria-pressed": String(isSorted), onclick: resort }, text, arrow);
  }

  function draw({ total, rows }, query) {
    if (!total) return quiet("Nobody matches. Clear the search, or choose another outcome.");
    const pages = Math.ceil(total / PAGE_SIZE);
    const turn = (by) => change({ page: Math.max(1, Math.min(asked.page + by, pages)) });
    const button = (id, text, by, disabled) => h("button", { id, disabled, onclick: () => turn(by) }, text);
    const cells = rows.map((row) => [...columns.map(([, , cell]) => cell(row)), badge(row.split)]);
    return [
      table("list", [...columns.map((column) => header(query, column)), "Held-out patients come first"], cells),
      h(
        "div",
        { class: "row pager" },
        button("earlier", "Previous", -1, query.page <= 1),
        h("span", { role: "status" }, `Page ${query.page} of ${number(pages)}, ${number(total)} in all`),
        button("later", "Next", 1, query.page >= pages),
      ),
    ];
  }

  const show = region(results, (query) => get(path, query), draw);
  return (state) => {
    asked = {
      search: state.search ?? "",
      outcome: state.outcome ?? "any",
      sort: state.sort ?? sort,
      descending: state.order !== "up",
      page: Number(state.page ?? 1),
      size: PAGE_SIZE,
    };
    show(asked);
  };
}
