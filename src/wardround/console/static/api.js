async function send(path, options) {
  const reply = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error("The console's server does not answer. Is wardround serve still running?");
  });
  const body = await reply.json().catch(() => ({}));
  if (!reply.ok) throw Object.assign(new Error(body.detail ?? `The server answered ${reply.status}.`), body, { status: reply.status });
  return body;
}

export const get = (path, query = {}) => send(`${path}?${new URLSearchParams(query)}`);
export const post = (path, body) =>
  send(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
// `columns` has, for each of our names, the file's own.
export function sendFile(path, { name, content, columns }) {
  const pairs = Object.entries(columns).map(([ours, theirs]) => ["column", `${ours}=${theirs}`]);
  return send(`${path}?${new URLSearchParams([["name", name], ...pairs])}`, { method: "POST", body: content });
}
