// An agent's past: the whole of it as last read from the engine, and what was published since.

import { source } from "./source.js";

const FRESH = 30_000; // ms; as often as a worker stores its state
const FIRST_WAIT = 2000; // ms for which a new page waits, so that it need not jump afterwards
const GROWTH = 1.1; // of the agent's events, at which the past is read again at once
const NOTHING = { curves: [], alerts: [], commands: [], changes: [], cuts: {}, began: null };

/** Gives a function that loads the agent. A slow read of its past is drawn when it comes. */
export function agentLoader(agent, redraw) {
  const held = { past: null, problem: null };
  let reading, readAt, readEvents;

  async function read(events) {
    try {
      Object.assign(held, { past: await source.past(agent), problem: null });
      [readAt, readEvents] = [performance.now(), events];
    } catch (error) {
      held.problem = error.status ? error.message : "Trimtab did not answer in time";
    }
    reading = null;
    redraw();
  }

  return async () => {
    const data = await source.agent(agent);
    const [{ events }, first] = [data.report.counts, reading === undefined];
    const due = !held.past || performance.now() - readAt > FRESH || events > GROWTH * readEvents;
    if (due && !reading) reading = read(events);
    if (first) await Promise.race([reading, new Promise((go) => setTimeout(go, FIRST_WAIT))]);
    return { ...data, held };
  };
}

/** Each list is oldest first, and has each entry once. */
export function pastOf({ held, recent, report, accepts }) {
  const past = held.past ?? NOTHING;
  const merged = (kind, key) => {
    const entries = [...past[kind], ...recent[kind].toReversed()];
    return [...new Map(entries.map((each) => [key(each), each])).values()].sort(
      (a, b) => a.ts - b.ts || (a.seq ?? 0) - (b.seq ?? 0),
    );
  };
  const alerts = merged("alerts", ({ id }) => id);
  return {
    ...past,
    alerts,
    commands: merged("commands", ({ id, applied }) => `${id} ${applied}`),
    changes: merged("changes", ({ seq }) => seq),
    incidents: incidentsOf(alerts, report).map((each) => ({ ...each, flags: accepts[each.id] })),
    isRead: held.past !== null,
    problem: held.problem,
  };
}

export const incidentKey = (alert) =>
  JSON.stringify([alert.since, Object.entries(alert.labels).sort()]);

/** The last word on each, with `ids`: every id that it has had, any of which a link may hold. */
function incidentsOf(alerts, report) {
  const incidents = new Map();
  // A report's copy has the freshest evidence, but may be older than the news of its end.
  for (const alert of [...alerts, ...report.alerts]) {
    const known = incidents.get(incidentKey(alert));
    const ids = [...(known?.ids ?? []), alert.id];
    incidents.set(incidentKey(alert), { ...(known?.state === "resolved" ? known : alert), ids });
  }
  const listed = new Set(report.alerts.map(incidentKey));
  return [...incidents].map(([key, alert]) => ({
    ...alert,
    isFiring: alert.state === "firing" && (listed.has(key) || alert.ts >= report.ts),
  }));
}
