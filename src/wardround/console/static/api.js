async function send(path, options) {
  const reply = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error("The console's server does not answer. Is wardround serve still running?");
  });
  const body = await reply.json().catch(() => ({}));
  if (!reply.ok) throw new Error(body.detail ?? `The server answered ${reply.status}.`);
  return body;
}

export const get = (path, query = {}) => send(`${path}?${new URLSearchParams(query)}`);
export const post = (path, body) =>
  send(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
export const sendFile = (path, file) => send(`${path}?${new URLSearchParams({ name: file.name })}`, { method: "POST", body: file });
