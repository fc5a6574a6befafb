// Every agent, worst first, under whatever is wrong with several at once.

import { h } from "./dom.js";
import { ago, count, number, percent, score, sentence, words } from "./format.js";
import { grouped } from "./grouped.js";
import { agentLink, choose, chosen } from "./links.js";
import { meter, restraintBadges, restraintsOf } from "./parts.js";
import { isShared, sharedCauses } from "./shared.js";
import { isLive, isStale, source } from "./source.js";
import { welcome } from "./welcome.js";

const ROWS = 50; // shown at first, and added by each "Show more"
const SPARK = { width: 96, height: 24, leastRange: 0.25 }; // so that noise looks like noise
const COMPOSING = 229; // the key code by which Safari says that an input method took the key

const search = (q) => choose({ q, rows: null }, { slight: true });

export function fleetPage() {
  function draw({ agents, own, reject }) {
    const troubles = own.map(({ name, summary }) => h("p.banner", h("b", name), ` ${summary}`));
    if (!agents.length)
      return isLive
        ? [troubles, welcome(reject)]
        : h("section.message", h("h1", "No event counted."));
    const [query, limit] = [chosen("q") ?? "", Math.max(Number(chosen("rows")) || 0, ROWS)];
    const found = matches(agents, query);
    const showMore = () => choose({ rows: limit + ROWS }, { slight: true });
    const onkeydown = (event) => {
      if (event.isComposing || event.keyCode === COMPOSING) return;
      if (event.key === "Enter" && found.length) location.hash = agentLink(found[0].agent);
    };
    const label = "Search agents, alerts and labels";
    const unheard = agents.filter(isStale).length;
    return [
      troubles,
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
          placeholder: label,
          "aria-label": label,
          "aria-keyshortcuts": "/",
          oninput: (event) => search(event.target.value),
          onkeydown,
        }),
      ),
      sharedCauses(agents),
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

  function arrived() {
    const [box, query] = [document.querySelector("input[type=search]"), chosen("q") ?? ""];
    if (box && box.value !== query) box.value = query;
  }

  return { title: "Fleet", follows: true, load: source.fleet, draw, arrived };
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
  const restrained = grouped(agents.flatMap(restraintsOf), (name) => name.toLowerCase());
  return [
    `${count(agents.length, "agent")}, worst first`,
    tickets > 0 && ` · ${number(tickets)} with only a ticket`,
    [...restrained].map(([name, { length }]) => [
      " · ",
      h("a", { href: `#/?${new URLSearchParams({ q: name })}` }, `${number(length)} ${name}`),
    ]),
  ];
}

/** Worst first, except that the agent with exactly this name leads. */
function matches(agents, query) {
  const [name, terms] = [query.trim(), query.toLowerCase().split(/\s+/)];
  const pairs = (labels) => Object.entries(labels).map((pair) => pair.join("="));
  const values = ({ labels }) => Object.values(labels);
  const isMatch = (row) => {
    const states = [row.control, row.mode, ...restraintsOf(row)];
    const about = [row.agent, ...states, ...pairs(row.labels), ...row.alerts.flatMap(values)];
    return terms.every((term) => about.join(" ").toLowerCase().includes(term));
  };
  const exactness = ({ agent }) => (agent === name) + (agent.toLowerCase() === name.toLowerCase());
  return agents.filter(isMatch).sort((a, b) => exactness(b) - exactness(a));
}

function row(agent) {
  const [worst] = agent.alerts;
  const own = agent.alerts.find((alert) => !isShared(alert)); // a shared one is told above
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
        own && h("p.clamped", sentence(own.summary, own.since)),
      ],
    ),
    h(
      "td.quality",
      h(
        "div",
        agent.quality === null ? h("span.muted", "unknown") : h("b", score(agent.quality)),
        agent.quality !== null &&
          agent.target !== null &&
          h("span.muted.target", `${agent.target[0]} ${score(agent.target[1])}`),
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

function control(agent) {
  const { control: status, effort, group } = agent;
  if (restraintsOf(agent).length) return h("div", restraintBadges(agent));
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
