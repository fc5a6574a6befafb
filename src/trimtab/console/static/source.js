// Where the data comes from: the service, or the page itself when it was written as a file.

const { recorded, runbook, charts, title } = JSON.parse(
  document.getElementById("data").textContent,
);
const TOKEN = "trimtab.token";
const STALE = 180; // seconds; a healthy service reports on every agent each minute
const PATIENCE = 30_000; // ms

let skew = 0; // ms by which the service's clock is ahead of this device's

export { charts, runbook, title };
export const isLive = !recorded;

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get wantsToken() {
    return this.status === 401 || this.status === 403;
  }
}

/** The token travels in a header and never in a cookie, so another site cannot act with it. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN),
  set: (value, remember) => (remember ? localStorage : sessionStorage).setItem(TOKEN, value),
  forget: () => [sessionStorage, localStorage].forEach((store) => store.removeItem(TOKEN)),
};

async function request(path, body) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers,
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE),
  });
  skew = Date.parse(response.headers.get("Date")) - Date.now() || 0;
  if (response.ok) return response.json();
  const answer = await response.json().catch(() => ({})); // a proxy's error is not JSON
  throw new Refusal(response.status, answer.error ?? `The service answered ${response.status}.`);
}

const live = {
  now: () => (Date.now() + skew) / 1000,
  fleet: () => request("console/data/fleet"),
  agent: (name) => request(`console/data/agent?${new URLSearchParams({ name })}`),
  past: (name) => request(`console/data/past?${new URLSearchParams({ name })}`),
  trace: (agent, id) => request(`console/data/trace?${new URLSearchParams({ agent, id })}`),
  sources: async () => ({ sources: await request("v1/sources") }),
  audits: () => request("v1/commands"),
  command: (command) => request("v1/commands", command),
};

const end = recorded?.fleet.reduce((latest, row) => Math.max(latest, row.ts), 0);
const file = {
  now: () => end,
  fleet: async () => ({ agents: recorded.fleet, own: [] }),
  async agent(name) {
    const found = recorded.agents.find(({ report }) => report.agent === name);
    if (!found) throw new Refusal(404, `No agent is called “${name}”.`);
    return found;
  },
  past: async (name) => (await file.agent(name)).past,
  async sources() {
    throw new Refusal(404, "Only a running service compares models, judges and tools.");
  },
  async trace(agent, id) {
    const found = recorded.traces.find((each) => each[0] === agent && each[1] === id);
    if (!found) throw new Refusal(404, "This file holds only the traces that its alerts name.");
    return { timeline: found[2] };
  },
};

export const source = isLive ? live : file;

/** Whether a report is so old that "no alert" no longer means that all is well. */
export const isStale = ({ ts }) => isLive && source.now() - ts > STALE;
