// The console's addresses, in both directions. What a reader chooses goes in the address's query.

const query = (choices) => {
  const given = Object.entries(choices).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
};

export const agentLink = (agent, choices = {}) =>
  `#/agent/${encodeURIComponent(agent)}${query(choices)}`;
export const traceLink = (agent, id) => `${agentLink(agent)}/trace/${encodeURIComponent(id)}`;

/** The part of the address that names the page. */
export const currentPath = () => location.hash.split("?")[0] || "#/";

export const chosen = (name) => choices().get(name);

function choices() {
  return new URLSearchParams(location.hash.split("?").slice(1).join("?"));
}

/** This view, with some choices changed. Null takes one away. */
export const linkWith = (changes) =>
  currentPath() + query({ ...Object.fromEntries(choices()), ...changes });

/** Back undoes a choice, unless it was as slight as a keystroke. */
export function choose(changes, { slight = false } = {}) {
  const link = linkWith(changes);
  if (slight || link === location.hash) history.replaceState(history.state, "", link);
  else history.pushState(null, "", link);
  dispatchEvent(new Event("choice"));
}

/** The page that the address names, and its parameters. */
export function currentRoute() {
  const { hash, pathname } = location;
  // An alert links to /runbook#Name.
  if (pathname.endsWith("/runbook") && !hash.startsWith("#/")) {
    return { page: "runbook", alert: hash.slice(1) };
  }
  const [, first, second, third, fourth] = currentPath().split("/").map(decoded);
  if (first === "runbook" || first === "sources") return { page: first };
  if (first === "agent" && third === "trace") return { page: "trace", agent: second, id: fourth };
  if (first === "agent") return { page: "agent", agent: second };
  return { page: "fleet" };
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // typed by hand, with a bare "%"
  }
}
