import { change } from "./address.js";
import { doubts, h, number, quiet, select, table } from "./dom.js";
import { doseInWords } from "./steer.js";

const KEY_VARIABLES = ["mean_bp", "heart_rate", "lactate", "output_4h", "creatinine", "saps2"];

export function planOf(state, question) {
  if (state.plan === "mine") return { step: question.step, actions: [Number(state.action ?? 0)] };
  return state.plan && state.plan !== question.policy ? { step: question.step, policy: state.plan } : question;
}

export function planControls(sepsis, state) {
  const plans = [["", "The suggestion, step by step"], ["mine", "A dose that I pick, kept up"], ...sepsis.policies.map(({ name, label }) => [name, label])];
  const action = Number(state.action ?? 0);
  const set = (value) => change({ action: value });
  const levels = (id, label, name, actionOf) =>
    select(id, label, [0, 1, 2, 3, 4].map((level) => [actionOf(level), sepsis.actions[actionOf(level)]?.[name]]), action, set);
  const pickers = () =>
    sepsis.actions[0].fluid
      ? [
          levels("fluid", "Fluid", "fluid", (level) => 5 * level + (action % 5)),
          levels("vasopressor", "Norepinephrine", "vasopressor", (level) => action - (action % 5) + level),
        ]
      : select("action", "Action", sepsis.actions.map((each) => [each.action, each.action]), action, set);
  return h("div", { class: "row" }, select("follow", "Give", plans, state.plan, (plan) => change({ plan })), state.plan === "mine" && pickers());
}

export function courseInWords(sepsis, course) {
  const last = course.actions.length;
  const horizons = [1, 3, last];
  const after = (steps) => (sepsis.step_hours ? `In ${steps * sepsis.step_hours} hours` : `Step +${steps}`);
  const predicted = sepsis.variables.filter(({ name }) => course.values[name]?.[0] != null);
  const key = predicted.filter(({ name }) => KEY_VARIABLES.includes(name));
  const rows = (key.length ? key : predicted.slice(0, KEY_VARIABLES.length)).map(({ name, label, unit }) => [
    [label, h("small", {}, unit)],
    number(course.values[name][0]),
    ...horizons.map((at) => {
      const [low, high] = [course.low[name][at], course.high[name][at]];
      return [number(course.values[name][at]), h("small", {}, low == null ? "error unmeasured" : `${number(low)} to ${number(high)}`)];
    }),
  ]);
  return [
    h("p", { class: "caution" }, h("strong", {}, "This shows what followed such doses in the records, which need not be their effect."), " It knows neither death nor discharge."),
    h("p", {}, `First dose: ${doseInWords(sepsis, course.actions[0])}.`),
    doubts(course.doubts),
    table("predicted", ["", "Now", ...horizons.map(after)], rows),
    quiet("The chart has the whole course. Ranges and bands held the real value for four in five held-out patients."),
  ];
}
