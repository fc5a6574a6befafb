// One agent: what is wrong first, then what Trimtab did, then the figures behind both.

import { commandButtons } from "./commands.js";
import { controlCard, targetName } from "./control.js";
import { h } from "./dom.js";
import { ago, count, duration, number, percent, score, signed } from "./format.js";
import { incidentCards, leadingAlert } from "./incident.js";
import { chosen, traceLink } from "./links.js";
import { facts, restraintBadges } from "./parts.js";
import { agentLoader, pastOf } from "./past.js";
import { rolloutCards } from "./rollout.js";
import { depthCard, judgesCard, membersCard, shiftCards, versionsCard } from "./scores.js";
import { slicesCard } from "./slices.js";
import { isLive, isStale, source } from "./source.js";
import { timelineCard } from "./timeline.js";
import { trailCard } from "./trail.js";

export function agentPage({ agent }, redraw) {
  const trail = trailCard(redraw);
  let was = {}; // the choices when the address last changed

  function draw(loaded) {
    const data = { ...loaded, past: pastOf(loaded) };
    const { report, action, past } = data;
    const leading = leadingAlert(past);
    const holds = report.holds.map(({ kind }) => kind);
    const badges = restraintBadges({ mode: action?.mode, holds });
    return [
      h(
        "div.heading",
        h("div", h("h1", h("bdi", agent), badges), h("p.muted", activity(report))),
        isLive && commandButtons(data),
      ),
      isStale(report) &&
        h(
          "p.banner",
          `The last report was ${ago(report.ts, source.now())}. The worker that owns this agent may be down or behind.`,
        ),
      past.problem && h("p.banner", `Its history may be incomplete: ${past.problem}.`),
      incidentCards(past),
      h(
        "div.columns",
        h("div.glance", tiles(report), rolloutCards(report), controlCard(data, leading)),
        h("div.story", timelineCard(data, leading), slicesCard(report, leading), trail(data)),
        h(
          "div.side",
          shiftCards(report),
          membersCard(report),
          depthCard(report),
          judgesCard(report),
          versionsCard(report),
          isLive && traceSearch(agent),
        ),
      ),
      everything(report),
    ];
  }

  function arrived() {
    const [before, now] = [was, { alert: chosen("alert"), slice: chosen("slice") }];
    was = now;
    const cards = [...document.querySelectorAll("details.incident")];
    if (now.alert !== before.alert) {
      for (const card of cards) card.open = card.ariaCurrent === "true";
      if (now.alert) return cards.find((card) => card.open);
    }
    return now.slice !== before.slice ? document.querySelector("tr:has([aria-current])") : null;
  }

  return { title: agent, follows: true, load: agentLoader(agent, redraw), draw, arrived };
}

function activity({ alerts, counts, last_event: last }) {
  return [
    alerts.length ? `${count(alerts.length, "alert")} firing` : "No alert is firing",
    count(counts.events, "event"),
    counts.rejects && `${number(counts.rejects)} rejected`,
    last && `last seen ${ago(last, source.now())}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function tiles(report) {
  const { quality, floor, disturbance, effort, entropy, latency, cost, control, group, counts } =
    report;
  const setpoint = control?.setpoint ?? null;
  const targets = [
    setpoint !== null &&
      (control.status !== "watching" || floor === null) &&
      `${targetName(report)} ${score(setpoint)}`,
    floor !== null && `floor ${score(floor)}`,
  ];
  const tile = (name, value, note) =>
    h("div", h("dt", name), h("dd", h("b", value), h("span.muted", note)));
  return h(
    "dl.tiles.card",
    quality !== null &&
      tile(
        "Quality",
        score(quality),
        targets.filter(Boolean).map((each) => h("div", each)),
      ),
    quality === null && !(group && !counts.scores) && tile("Quality", score(null), "too few scores"),
    group && tile("Disagreement", percent(group.disagreement), "of pairs"),
    disturbance !== null && tile("Disturbance", signed(disturbance), "unsteered gap"),
    effort !== null && tile("Effort", percent(effort), control?.status),
    entropy !== null && tile("Divergence", score(entropy), "bits"),
    latency && tile("Latency", duration(latency.p50), `p90 ${duration(latency.p90)}`),
    cost && tile("Cost", number(cost.mean), `p90 ${number(cost.p90)}`),
  );
}

function traceSearch(agent) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = traceLink(agent, new FormData(event.target).get("trace").trim());
  };
  return h(
    "form.card.inline",
    { onsubmit },
    h(
      "label",
      "Look up a trace or a round",
      h("input", { name: "trace", required: true, placeholder: "Its id" }),
    ),
    h("button", "Open"),
  );
}

function everything({ type, agent, alerts, ...others }) {
  return h("details.card", h("summary", "Everything in the latest report"), facts(others));
}
