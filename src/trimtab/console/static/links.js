// The console's addresses, in both directions.

export const agentLink = (agent) => `#/agent/${encodeURIComponent(agent)}`;
export const traceLink = (agent, id) => `${agentLink(agent)}/trace/${encodeURIComponent(id)}`;

/** The page that the address names, and its parameters. */
export function currentRoute() {
  const { hash, pathname } = location;
  // An alert links to /runbook#Name.
  if (pathname.endsWith("/runbook") && !hash.startsWith("#/")) {
    return { page: "runbook", alert: hash.slice(1) };
  }
  const [, first, second, third, fourth] = hash.split("/").map(decoded);
  if (first === "runbook") return { page: "runbook" };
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
