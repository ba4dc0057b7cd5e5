import { link } from "./address.js";
import { sendFile } from "./api.js";
import { cautions, h, number, put, quiet, region } from "./dom.js";

// Uploaded rows live only here, in this tab's memory.
const uploads = { stay: {}, encounter: {} };

// What names a patient in a question to the API.
export function patient(view, state) {
  if (!state.new) return { [view]: state.id ?? "" };
  if (!Object.hasOwn(uploads[view], state.id)) throw new Error("Uploads are not kept. Choose the file again, under New patient.");
  return { [view]: state.id, table: uploads[view][state.id] };
}

export function uploadView(main, { sepsis, encounters, upload_limits: limits }) {
  const codeColumns = ["encounter_id", "kind", "code", "system", "value", "unit", "hours"];
  const stayWords = "One row for each step. Leave a value empty where it is unknown, and the last row's doses too.";
  const codeWords = "One row for each diagnosis, medication, procedure or lab result, in the study's own codes.";
  put(
    main,
    h("h1", {}, "New patient"),
    quiet(
      `CSV, xlsx or Parquet, of up to ${limits.bytes / 1e6} MB, ${number(limits.rows)} rows and ${limits.patients} patients. `,
      "The server keeps nothing, and this tab forgets the file when it is closed or reloaded.",
    ),
    h(
      "div",
      { class: "halves" },
      sepsis && form("stay", "sepsis/upload", "A sepsis stay", stayWords, sepsis.upload_columns, limits),
      encounters && form("encounter", "encounters/upload", "An encounter's codes", codeWords, codeColumns, limits),
    ),
  );
  return () => {};
}

function form(view, path, title, words, columns, limits) {
  const results = h("div", { id: `${view}-uploads`, "aria-live": "polite" });
  const links = () =>
    h("ul", {}, Object.keys(uploads[view]).map((id) => h("li", {}, h("a", { href: link(view, { id, new: 1 }) }, `Open ${view} ${id}`))));
  let file, choices = 0;

  async function load() {
    if (file.size > limits.bytes) throw new Error(`${file.name} is over the limit of ${limits.bytes / 1e6} MB.`);
    return sendFile(path, file);
  }
  const show = region(results, load, (answer) => ((uploads[view] = answer.tables), [cautions(answer.doubts), links()]));
  const choose = (event) => (file = event.target.files[0]) && show(++choices);
  const header = columns.map((name) => `"${name.replaceAll('"', '""').replace(/^[=+@-]/, "'$&")}"`).join(",");
  if (Object.keys(uploads[view]).length) put(results, links());
  return h(
    "section",
    { class: "card" },
    h("h2", {}, title),
    h("p", {}, words, " ", h("a", { href: `data:text/csv,${encodeURIComponent(header + "\n")}`, download: `${view}.csv` }, "Empty table")),
    h("label", { class: "field" }, "File", h("input", { id: `${view}-file`, type: "file", accept: ".csv,.tsv,.txt,.xlsx,.parquet", onchange: choose })),
    results,
  );
}
