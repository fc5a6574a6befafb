// What agents share: a cause that several have in common, and the models, judges and tools.

import { h } from "./dom.js";
import { ago, count, duration, number, percent, score, sentence, words } from "./format.js";
import { grouped } from "./grouped.js";
import { agentLink } from "./links.js";
import { severityBadge, table } from "./parts.js";
import { isLive, source } from "./source.js";

const FIGURES = { quality: score, failures: percent, latency: duration };
const NAMED_AGENTS = 12; // the others are a click away

export const isShared = ({ name }) => name === "SharedCause";

/** Each affected agent has its own copy of the alert. This shows it once. */
export function sharedCauses(agents) {
  const copies = agents.flatMap(({ agent, alerts }) =>
    alerts.filter(isShared).map((alert) => ({ agent, ...alert })),
  );
  return [...grouped(copies, ({ labels }) => labels.shared)].map(([shared, alerts]) => {
    const [{ severity, summary }] = alerts;
    const since = Math.min(...alerts.map((alert) => alert.since));
    return h(
      "section.card.incident",
      { class: severity, "data-key": shared },
      h(
        "div.title",
        severityBadge(severity),
        h("h2", "Shared cause: ", h("bdi", shared.replaceAll("=", " ").replaceAll(",", " or "))),
        h("span.muted.when", `fired ${ago(since, source.now())}`),
      ),
      h("p", sentence(summary)),
      agentList(alerts.map(({ agent, id }) => [agent, agentLink(agent, { alert: id })])),
      isLive && h("p", h("a", { href: "#/sources" }, "Compare models, judges and tools")),
    );
  });
}

function agentList(links) {
  const list = (some) =>
    h(
      "ul.traces",
      some.map(([name, href]) => h("li", h("a", { href }, h("code", h("bdi", name))))),
    );
  const others = links.slice(NAMED_AGENTS);
  return [
    list(links.slice(0, NAMED_AGENTS)),
    others.length > 0 && h("details", h("summary", `${number(others.length)} more`), list(others)),
  ];
}

export function sourcesPage() {
  const draw = ({ sources }) => [
    h(
      "div",
      h("h1", "Models, judges and tools"),
      h(
        "p.muted",
        sources.length
          ? "Across every agent, with what is usual underneath. Quality is of the last day, and the rest of the last hour."
          : "No event has named a model, a judge or a tool yet.",
      ),
    ),
    ["model", "judge", "tool"].map((kind) =>
      kindCard(
        kind,
        sources.filter((each) => each.kind === kind),
      ),
    ),
  ];
  return { title: "Sources", follows: true, load: source.sources, draw };
}

function kindCard(kind, sources) {
  const columns = Object.entries(FIGURES).filter(([name]) =>
    sources.some(({ figures }) => figures[name]),
  );
  const row = ({ name, agents, affected, figures }) => [
    [
      h("b", h("bdi", name)),
      affected.length > 0 && [" ", h("span.badge.page", `Shared cause in ${affected.length}`)],
      h(
        "details",
        h("summary.muted", count(agents.length, "agent")),
        agentList([...new Set([...affected, ...agents])].map((each) => [each, agentLink(each)])),
      ),
    ],
    ...columns.map(([signal, format]) => [
      format(figures[signal]?.current),
      h("div.note", format(figures[signal]?.baseline)),
    ]),
  ];
  return (
    sources.length > 0 &&
    h(
      "section.card.sources",
      { "data-key": kind },
      h("h2", `${words(kind)}s`),
      table([words(kind), ...columns.map(([name]) => words(name))], sources.map(row)),
    )
  );
}
