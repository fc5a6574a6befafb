import { h } from "./dom.js";
import { ago, count, number, percent, score, words } from "./format.js";
import { agentLink } from "./links.js";
import { meter } from "./parts.js";
import { isLive, isStale, source } from "./source.js";
import { welcome } from "./welcome.js";

const ROWS = 50; // shown at first, and added by each "Show more"
const SPARK = { width: 96, height: 24, leastRange: 0.25 }; // so that noise looks like noise

let query = ""; // outlives the page, so that Back returns to the same search

export function fleetPage(_, redraw) {
  let limit = ROWS;
  const oninput = (event) => {
    [query, limit] = [event.target.value, ROWS];
    redraw();
  };
  const showMore = () => {
    limit += ROWS;
    redraw();
  };

  function draw({ agents }) {
    if (!agents.length)
      return isLive ? welcome() : h("section.message", h("h1", "No event counted."));
    const found = agents.filter(matcher(query));
    const onkeydown = (event) => {
      if (event.key === "Enter" && found.length) location.hash = agentLink(found[0].agent);
    };
    const label = "Search agents, alerts and labels";
    const unheard = agents.filter(isStale).length;
    return [
      unheard > 0 &&
        h(
          "p.banner",
          `No recent report on ${count(unheard, "agent")}. A worker may be down or behind.`,
        ),
      h(
        "div.heading",
        h("div", h("h1", headline(agents)), h("p.muted", tally(agents))),
        h("input", {
          type: "search",
          value: query,
          placeholder: label,
          "aria-label": label,
          "aria-keyshortcuts": "/",
          oninput,
          onkeydown,
        }),
      ),
      found.length > 0 &&
        h(
          "div.card.flush",
          h(
            "table.fleet",
            h(
              "thead",
              h(
                "tr",
                ["Agent", "Alerts", "Quality", "Control", "Last event"].map((name) =>
                  h("th", { scope: "col" }, name),
                ),
              ),
            ),
            h("tbody", found.slice(0, limit).map(row)),
          ),
        ),
      h(
        "p.more",
        !found.length && `Nothing matches “${query}”.`,
        found.length > limit && [
          `${number(limit)} of ${number(found.length)}`,
          h("button", { onclick: showMore }, "Show more"),
        ],
      ),
    ];
  }
  return { title: "Fleet", follows: true, load: source.fleet, draw };
}

const severityOf = (row) => row.alerts[0]?.severity ?? "none";
const having = (agents, severity) => agents.filter((row) => severityOf(row) === severity).length;

function headline(agents) {
  const paging = having(agents, "page");
  return paging
    ? `${count(paging, "agent")} ${paging === 1 ? "is" : "are"} paging`
    : "Nothing is paging";
}

function tally(agents) {
  const tickets = having(agents, "ticket");
  return `${count(agents.length, "agent")}, worst first${tickets ? ` · ${number(tickets)} with only a ticket` : ""}`;
}

function matcher(text) {
  const terms = text.toLowerCase().split(/\s+/);
  return (row) => {
    const labels = row.alerts.flatMap((alert) => Object.values(alert.labels));
    const about = [row.agent, row.control, row.mode, ...labels].join(" ").toLowerCase();
    return terms.every((term) => about.includes(term));
  };
}

function row(agent) {
  const [worst] = agent.alerts;
  const href = agentLink(agent.agent);
  const names = [
    ...new Map(agent.alerts.map((alert) => [`${alert.name} ${alert.severity}`, alert])).values(),
  ];
  return h(
    "tr",
    { "data-key": agent.agent, class: severityOf(agent) },
    h("th.name", { scope: "row" }, h("a", { href }, h("span.dot"), h("bdi", agent.agent))),
    h(
      "td.trouble",
      worst && [
        names.map((alert) =>
          h(
            "span.badge",
            { class: alert.severity },
            alert.name,
            h("span.unseen", ` (${alert.severity})`),
          ),
        ),
        h("span.muted.since", ago(worst.since, source.now())),
        h("p.clamped", worst.summary),
      ],
    ),
    h(
      "td.quality",
      h(
        "div",
        agent.quality === null ? h("span.muted", "unknown") : h("b", score(agent.quality)),
        agent.quality !== null &&
          agent.target !== null &&
          h("span.muted", { title: "Setpoint, or else floor" }, `/ ${score(agent.target)}`),
        sparkline(agent.trend),
      ),
    ),
    h("td.control", control(agent)),
    h("td.seen.muted", lastEvent(agent)),
  );
}

function lastEvent(agent) {
  if (isStale(agent)) return h("span.badge.ticket", "No report");
  return agent.last_event ? ago(agent.last_event, source.now()) : "never";
}

function control({ control: status, effort, mode, group }) {
  if (mode && mode !== "normal") return h("span.badge.page", words(mode));
  if (!status || status === "watching")
    return h("span.muted", group ? "Weighing votes" : "Watching");
  return h(
    "div",
    words(status),
    effort !== null && [meter(effort), h("span.muted", { title: "Effort" }, percent(effort))],
  );
}

function sparkline(values) {
  const known = values.filter((value) => value !== null);
  const { width, height, leastRange } = SPARK;
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const [middle, range] = [(low + high) / 2, Math.max(high - low, leastRange)];
  const path = values.map((value, at) => {
    if (value === null) return "";
    const [x, y] = [(at / (values.length - 1)) * width, (0.5 - (value - middle) / range) * height];
    return `${(values[at - 1] ?? null) === null ? "M" : "L"}${x.toFixed(1)} ${y.toFixed(1)}`;
  });
  return h(
    "svg.spark",
    { viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" },
    h("path", { d: path.join("") }),
  );
}
