// The audit trail: alerts, releases, operators' commands and Trimtab's own actions, newest first.
// Each entry has the words and figures of its own moment.

import { h } from "./dom.js";
import { duration, exactMoment, moment, number, sentence, words } from "./format.js";
import { grouped } from "./grouped.js";
import { evidence } from "./incident.js";
import { choose, chosen, linkWith } from "./links.js";
import { segments, time } from "./parts.js";
import { incidentKey } from "./past.js";

const ROWS = 15; // on a page
const FILTERS = [
  ["All", null],
  ["Alerts", "alerts"],
  ["Operators", "operators"],
  ["Trimtab", "trimtab"],
];
const LANES = {
  alerts: ["alerts", "Alerts"],
  commands: ["operators", "Commands"],
  steering: ["trimtab", "Changes of knobs"],
  other: ["trimtab", "Actions that moved no knob"],
};

export function trailCard(redraw) {
  const opened = new Set();
  // Evidence has charts, so it is drawn only once it is asked for.
  const expandable = (alert) =>
    h(
      "details",
      { ontoggle: () => (opened.add(alert.id), redraw()) },
      h("summary", sentence(alert.summary, alert.ts)),
      opened.has(alert.id) && evidence(alert),
    );

  return (data) => {
    const filter = chosen("trail");
    const entries = entriesOf(data, expandable).filter(({ kind }) => !filter || kind === filter);
    // A page is named by its first entry, so that it stays put while new ones come.
    const first = Math.max(
      entries.findIndex(({ key }) => key === chosen("entry")),
      0,
    );
    const last = Math.min(first + ROWS, entries.length);
    const turn = (label, to, possible) => {
      const onclick = () => possible && choose({ entry: to > 0 ? entries[to].key : null });
      return h("button", { onclick, "aria-disabled": String(!possible) }, label);
    };
    return h(
      "section.card.trail",
      h(
        "div.heading",
        h("h2", "Audit trail"),
        segments("Kind of entry", FILTERS, filter, (trail) => choose({ trail, entry: null })),
      ),
      !entries.length && h("p.note", "Nothing yet."),
      h("ol", entries.slice(first, last).map(row)),
      entries.length > ROWS &&
        h(
          "p.more",
          turn("Newer", first - ROWS, first > 0),
          `${number(first + 1)} to ${number(last)} of ${number(entries.length)}`,
          turn("Older", last, last < entries.length),
        ),
      gaps(data.past, filter).map((gap) => h("p.note", gap)),
    );
  };
}

function row({ ts, key, tone, title, body }) {
  return h(
    "li",
    { "data-key": key, class: tone },
    time(ts, exactMoment),
    h("span.dot"),
    h("div", h("b", title), " ", body()),
  );
}

/** What this list lacks. */
function gaps({ isRead, cuts, began, alerts, commands, changes }, filter) {
  if (!isRead) return ["These are only the newest entries. The others have not been read yet."];
  const dropped = Object.entries(cuts)
    .filter(([lane]) => !filter || LANES[lane][0] === filter)
    .map(
      ([lane, ts]) =>
        `${LANES[lane][1]} up to ${moment(ts)} have been dropped, by age or for room.`,
    );
  const isOlder = [alerts, commands, changes].some(([oldest]) => oldest?.ts < began);
  return isOlder ? [...dropped, `Before ${moment(began)}, only some entries were kept.`] : dropped;
}

function entriesOf({ past, report }, expandable) {
  const releases = Object.entries(report.versions).map(([name, version]) => ({
    key: `v${name}`,
    ts: version.first_seen,
    title: `Version ${name}`,
    body: () => "first seen",
  }));
  return [
    ...releases,
    ...commandEntries(past),
    ...changeEntries(past),
    ...alertEntries(past, expandable),
  ]
    .reverse()
    .sort((a, b) => b.ts - a.ts);
}

function alertEntries({ alerts }, expandable) {
  const seen = new Set();
  return alerts.map((alert) => {
    const { id, ts, since, name, state, severity } = alert;
    const isFirst = !seen.has(incidentKey(alert)) && ts - since < 1;
    seen.add(incidentKey(alert));
    const link = (verb) =>
      h("a", { href: linkWith({ alert: id, range: null }) }, `${name} ${verb}`);
    const entry = { kind: "alerts", key: id, ts };
    if (state === "resolved") {
      const body = () => `after ${duration(Math.round(ts - since))}`;
      return { ...entry, tone: "good", title: link("resolved"), body };
    }
    const title = link(isFirst ? "fired" : "changed");
    return { ...entry, tone: severity, title, body: () => expandable(alert) };
  });
}

function commandEntries({ commands }) {
  return commands.map(({ id, ts, command, applied, result }) => ({
    kind: "operators",
    key: `c${id}${applied ? "" : "-refused"}`,
    ts,
    tone: "operator",
    title: `${words(command.step ?? command.op)}${applied ? "" : " refused"}`,
    body: () =>
      [
        keeping(command.reason, result, ts),
        ...[command.by && `by ${command.by}`, command.reason].filter(
          (said) => said && !result.includes(said),
        ),
      ].join(" · "),
  }));
}

/** An operator's own words stay as they were typed. */
const keeping = (own, text, ts) =>
  (own ? text.split(own) : [text]).map((part) => sentence(part, ts)).join(own);

/** An action that only carries out a command is told by that command's entry. */
function changeEntries({ changes, commands }) {
  const commanded = grouped(commands, ({ ts }) => ts);
  return changes
    .filter(({ ts, reason }) => !commanded.get(ts)?.some(({ result }) => result.includes(reason)))
    .map(({ ts, seq, reason, shadow }) => ({
      kind: "trimtab",
      key: `a${seq}`,
      ts,
      title: shadow ? "Shadow action" : "Action",
      body: () => sentence(reason, ts),
    }));
}
