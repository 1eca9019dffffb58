// Call the plugin's REST endpoints. The browser sends Airflow's session cookie.

export function getJson(path, query = {}) {
  const entries = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return sendRequest(`${path}?${new URLSearchParams(entries)}`);
}

export function postJson(path, body) {
  return sendRequest(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
}

async function sendRequest(path, options) {
  const response = await fetch(new URL(`api/v1/${path}`, import.meta.url), options).catch(() => {
    throw new Error("The API server is unreachable.");
  });
  if (response.ok) return response.json();
  if (response.status === 401) throw new Error("Your session has expired. Reload the page to log in.");
  // A proxy's error response is not JSON.
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(detail ?? `The API server answered with HTTP status ${response.status}.`);
}
