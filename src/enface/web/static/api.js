// The token comes in the address's fragment, which browsers send to no server.
const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname);
}

/** Calls the API with `fields` as a form and `query` in the address. A refusal is thrown with its cause. */
export async function call(method, route, { fields, query = {} } = {}) {
  const body = fields && new FormData();
  for (const [name, value] of Object.entries(fields ?? {})) body.append(name, value);
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`/api/${route}?${new URLSearchParams(query)}`, { method, body, headers }).catch(() => {
    throw new Error("enface did not answer. Is `enface serve` still running?");
  });
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Error(answer?.detail ?? `enface failed with status ${response.status}.`);
  return answer;
}
