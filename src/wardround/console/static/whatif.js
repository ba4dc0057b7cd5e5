import { change } from "./address.js";
import { cautions, h, number, quiet, select, table } from "./dom.js";
import { doseInWords, shortName } from "./steer.js";

const KEY_VARIABLES = ["mean_bp", "heart_rate", "lactate", "output_4h", "creatinine", "saps2"];

export function planOf(state, question) {
  if (state.plan === "mine") return { step: question.step, actions: [Number(state.action ?? 0)] };
  return state.plan && state.plan !== question.policy ? { step: question.step, policy: state.plan } : question;
}

export function planControls(sepsis, state) {
  const plans = [["", "The suggestion, step by step"], ["mine", "A dose that I pick, kept up"], ...sepsis.policies.map(({ name, label }) => [name, label])];
  const action = Number(state.action ?? 0);
  const set = (value) => change({ action: value });
  function picker({ name, label, levels }, at) {
    const others = (each) => each.levels.every((level, place) => place === at || level === sepsis.actions[action]?.levels[place]);
    return select(`dose-${name}`, shortName(label), sepsis.actions.filter(others).map((each) => [each.action, levels[each.levels[at]]]), action, set);
  }
  const pickers = () =>
    sepsis.treatments.length
      ? sepsis.treatments.map(picker)
      : select("action", "Action", sepsis.actions.map((each) => [each.action, each.action]), action, set);
  return h("div", { class: "row" }, select("follow", "Give", plans, state.plan, (plan) => change({ plan })), state.plan === "mine" && pickers());
}

export function rolloutInWords(sepsis, rollout) {
  const last = rollout.actions.length;
  const horizons = [1, 3, last];
  const after = (steps) => (sepsis.step_hours ? `In ${steps * sepsis.step_hours} hours` : `Step +${steps}`);
  const predicted = sepsis.variables.filter(({ name }) => rollout.values[name]?.[0] != null);
  const key = predicted.filter(({ name }) => KEY_VARIABLES.includes(name));
  const rows = (key.length ? key : predicted.slice(0, KEY_VARIABLES.length)).map(({ name, label, unit }) => [
    [label, h("small", {}, unit)],
    number(rollout.values[name][0]),
    ...horizons.map((at) => {
      const [low, high] = [rollout.low[name][at], rollout.high[name][at]];
      return [number(rollout.values[name][at]), h("small", {}, low == null ? "error unmeasured" : `${number(low)} to ${number(high)}`)];
    }),
  ]);
  return [
    h("p", { class: "caution" }, h("strong", {}, "This shows what followed such doses in the records, which need not be their effect."), " It knows neither death nor discharge."),
    h("p", {}, `First dose: ${doseInWords(sepsis, rollout.actions[0])}.`),
    cautions(rollout.doubts),
    table("predicted", ["", "Now", ...horizons.map(after)], rows),
    quiet("The chart has the whole prediction. Ranges and bands held the real value for four in five held-out patients."),
  ];
}
