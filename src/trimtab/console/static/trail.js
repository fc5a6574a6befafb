// The audit trail: alerts, releases, operators' commands and Trimtab's own actions, newest first.

import { h } from "./dom.js";
import { duration, exactMoment, words } from "./format.js";
import { evidence, incidentKey } from "./incident.js";
import { incidentsOf } from "./marks.js";
import { time } from "./parts.js";

const ROWS = 10; // shown at first
const FILTERS = ["All", "Alerts", "Operators", "Trimtab"];

export function trailCard(redraw) {
  const state = { filter: "All", limit: ROWS, opened: new Set() };
  const set = (change) => () => {
    Object.assign(state, change);
    redraw();
  };
  // Evidence has charts, so it is drawn only once it is asked for.
  const expandable = (alert) => {
    const key = incidentKey(alert);
    const ontoggle = () => set({ opened: state.opened.add(key) })();
    return h(
      "details",
      { ontoggle },
      h("summary", alert.summary),
      state.opened.has(key) && evidence(alert),
    );
  };

  return (data) => {
    const entries = entriesOf(data, expandable).filter(({ kind }) =>
      ["All", kind].includes(state.filter),
    );
    return h(
      "section.card.trail",
      h(
        "div.heading",
        h("h2", "Audit trail"),
        h(
          "div.segments",
          { role: "group", "aria-label": "Kind of entry" },
          FILTERS.map((filter) =>
            h(
              "button",
              {
                "aria-pressed": String(filter === state.filter),
                onclick: set({ filter, limit: ROWS }),
              },
              filter,
            ),
          ),
        ),
      ),
      !entries.length && h("p.note", "Nothing yet."),
      h(
        "ol",
        entries
          .slice(0, state.limit)
          .map(({ ts, key, tone, title, body }) =>
            h(
              "li",
              { "data-key": key ?? `${ts} ${title}`, class: tone },
              time(ts, exactMoment),
              h("span.dot"),
              h("div", h("b", title), " ", body),
            ),
          ),
      ),
      entries.length > state.limit &&
        h("p.more", h("button", { onclick: set({ limit: state.limit * 4 }) }, "Show older")),
    );
  };
}

function entriesOf(data, expandable) {
  const alerts = incidentsOf(data).flatMap((alert) => [
    ...(alert.state === "resolved"
      ? [
          {
            kind: "Alerts",
            ts: alert.ts,
            tone: "good",
            title: `${alert.name} resolved`,
            body: `after ${duration(Math.round(alert.ts - alert.since))}`,
          },
        ]
      : []),
    {
      kind: "Alerts",
      key: incidentKey(alert),
      ts: alert.since,
      tone: alert.severity,
      title: `${alert.name} fired`,
      body: expandable(alert),
    },
  ]);
  const commands = data.commands.map(({ ts, command, applied, result }) => ({
    kind: "Operators",
    ts,
    tone: "operator",
    title: `${words(command.op)}${applied ? "" : " refused"}`,
    body: [
      result,
      ...[command.by && `by ${command.by}`, command.reason].filter(
        (said) => said && !result.includes(said),
      ),
    ].join(" · "),
  }));
  const isCommanded = ({ ts, reason }) =>
    data.commands.some((audit) => audit.ts === ts && audit.result.includes(reason));
  const changes = [
    ...new Map(data.changes.map((each) => [`${each.ts} ${each.reason}`, each])).values(),
  ]
    .filter((change) => !isCommanded(change))
    .map(({ ts, reason, shadow }) => ({
      kind: "Trimtab",
      ts,
      title: shadow ? "Shadow action" : "Action",
      body: reason,
    }));
  const releases = Object.entries(data.report.versions).map(([name, version]) => ({
    ts: version.first_seen,
    title: `Version ${name}`,
    body: "first seen",
  }));
  return [...alerts, ...changes, ...commands, ...releases].toSorted((a, b) => b.ts - a.ts);
}
