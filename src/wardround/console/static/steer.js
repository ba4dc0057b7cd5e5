import { change } from "./address.js";
import { capital, h, number, percent, put, quiet, table } from "./dom.js";

const LEVELS = [0, 1, 2, 3, 4];
const MOST_ACTIONS = 10;

const brief = (words) => words.replace(/ (mL|mcg\/kg\/min)/, "").replace("under ", "<").replace(" to ", "–").replace(/(.*) or more/, "≥$1");

export function doseInWords(sepsis, action) {
  const { fluid, vasopressor } = sepsis.actions[action];
  return fluid ? `fluid ${fluid}, norepinephrine ${vasopressor}` : `action ${action}`;
}

export function answer(sepsis, advice) {
  const { fluid, vasopressor } = sepsis.actions[advice.action];
  const part = (label, text) => h("div", {}, h("small", {}, label), h("strong", {}, text));
  const taken = advice.clinician == null ? "No dose is recorded yet." : `The clinician gave ${advice.clinician === advice.action ? "the same" : doseInWords(sepsis, advice.clinician)}.`;
  return [
    h("h2", {}, sepsis.step_hours ? `Suggested for the next ${sepsis.step_hours} hours` : "Suggested next"),
    h(
      "div",
      { class: "dose" },
      fluid ? [part("Fluid", fluid), part("Norepinephrine equivalent", vasopressor)] : part("Treatment", `Action ${advice.action}`),
      part("Preference", percent(advice.probabilities[advice.action])),
    ),
    h("p", {}, taken),
  ];
}

export function overruling(sepsis, { overruled }, isSteered) {
  if (!overruled) return null;
  const headline = isSteered ? "The critic overruled your goal." : "The critic overruled MeDT.";
  const reason = overruled.is_rare ? "Clinicians give that too seldom to such a patient to judge it." : "The critic favours the suggested one, from what followed in the records.";
  return h("p", { class: "doubt", id: "overruled" }, h("strong", {}, headline), ` ${isSteered ? "For that goal, MeDT" : "MeDT"} alone would give ${doseInWords(sepsis, overruled.action)}. ${reason}`);
}

export function grid(sepsis, { probabilities, action, clinician }) {
  const most = Math.max(...probabilities);
  function cell(each) {
    const depth = probabilities[each] / most;
    const style = { background: `rgb(31 78 121 / ${depth > 0.6 ? 0.4 + 0.6 * depth : 0.04 + 0.6 * depth})`, color: depth > 0.6 ? "white" : "inherit" };
    const mark = each === clinician && h("span", { class: "mark", role: "img", "aria-label": "the clinician's choice" }, "C");
    return h("td", { style, class: each === action && "best", "data-action": each }, percent(probabilities[each]), mark);
  }
  const side = (scope, words) => h("th", { scope }, brief(words));
  const legend = quiet("The policy's preference for each dose. ", h("span", { class: "mark" }, "C"), " is the clinician's.");
  if (!sepsis.actions[0].fluid) {
    const likeliest = [...probabilities.keys()].sort((a, b) => probabilities[b] - probabilities[a]);
    const shown = likeliest.filter((each, place) => place < MOST_ACTIONS || each === clinician);
    return [h("table", { id: "grid" }, shown.map((each) => h("tr", {}, side("row", `Action ${each}`), cell(each)))), legend];
  }
  return [
    h(
      "table",
      { id: "grid" },
      h("tr", {}, h("th", { rowspan: 2 }, "Fluid, mL"), h("th", { colspan: 5 }, "Norepinephrine, mcg/kg/min")),
      h("tr", {}, LEVELS.map((level) => side("col", sepsis.actions[level].vasopressor))),
      LEVELS.map((fluid) => h("tr", {}, side("row", sepsis.actions[5 * fluid].fluid), LEVELS.map((level) => cell(5 * fluid + level)))),
    ),
    legend,
  ];
}

export function opinions(sepsis, advice, chosen) {
  const isGrid = Boolean(sepsis.actions[0].fluid);
  const rows = advice.opinions.map(({ policy, action, probability }) => {
    const { label, verdict } = sepsis.policies.find(({ name }) => name === policy);
    const dose = isGrid ? [sepsis.actions[action].fluid, sepsis.actions[action].vasopressor].map(brief) : [action];
    return [policy === chosen ? h("strong", {}, label) : label, ...dose, percent(probability), verdict];
  });
  return [h("h3", {}, "Every policy"), table("opinions", ["Policy", ...(isGrid ? ["mL", "mcg/kg/min"] : ["Action"]), "Preference", "Verdict"], rows)];
}

// Built once, so that a slider can be dragged while the dose follows.
export function goalControls(sepsis) {
  let own = {};
  const controls = sepsis.organs.map((organ) => {
    const set = () => change({ [`goal.${organ.name}`]: organ.levels[slider.value] });
    const slider = h("input", { id: `goal-${organ.name}`, type: "range", min: 0, max: organ.levels.length - 1, disabled: organ.levels.length < 2, oninput: set });
    const reading = h("output");
    return { organ, slider, reading, row: h("label", { class: "goal", title: organ.rests_on }, capital(organ.name), slider, reading) };
  });
  const clear = () => change(Object.fromEntries(sepsis.organs.map(({ name }) => [`goal.${name}`, null])));
  const reset = h("button", { id: "reset", onclick: clear }, "Reset the goals");
  const panel = h(
    "div",
    {},
    h("h3", {}, "Goal for the next step"),
    quiet("Each organ's score now → your goal. Lower is better."),
    controls.map(({ row }) => row),
    reset,
  );
  return {
    follow(goals) {
      own = goals;
      reset.disabled = !Object.keys(goals).length;
    },
    show(element, { scores, goals }) {
      if (!Object.keys(goals).length) return put(element, quiet("This policy takes no goals. Only MeDT and the guided policy can be steered."));
      if (!element.contains(panel)) put(element, panel);
      for (const { organ, slider, reading } of controls) {
        const [score, goal] = [scores[organ.name], goals[organ.name]];
        const aim = goal == null ? "any" : number(goal);
        slider.value = Math.max(0, organ.levels.findLastIndex((level) => level <= (goal ?? score)));
        slider.ariaValueText = `${aim}, from ${number(score)} now`;
        put(reading, `${number(score)} → `, h(organ.name in own ? "mark" : "span", {}, aim));
      }
    },
  };
}
