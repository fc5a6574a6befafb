// An alert, with its cause, its evidence and its runbook steps.

import { h } from "./dom.js";
import { ago, moment, percent, score } from "./format.js";
import { traceLink } from "./links.js";
import { facts, severityBadge, table, time } from "./parts.js";
import { steps } from "./runbook.js";
import { splitChart } from "./scores.js";
import { source } from "./source.js";

const FEW_FACTS = 8; // more would push the charts off the first screen
const WIDE = matchMedia("(min-width: 641px)");
const SUBJECT_LABELS = ["member", "metric", "judge", "version"];

export const incidentKey = (alert) => JSON.stringify([alert.since, alert.labels]);

/** The cause's own start where the alert estimates one, and else when it fired. */
const onsetOf = (alert) => Math.min(alert.evidence.onset ?? alert.since, alert.since);

/** Pages first; among equals the newest, which is the one that has just woken someone. */
export function worstFirst(alerts) {
  return alerts.toSorted(
    (a, b) => (b.severity === "page") - (a.severity === "page") || b.since - a.since,
  );
}

/** When the alert that leads the page began, or Infinity if none fires. */
export function incidentStart({ alerts }) {
  return alerts.length ? onsetOf(worstFirst(alerts)[0]) : Infinity;
}

export function firing({ alerts }) {
  return worstFirst(alerts).map((alert, at) =>
    h(
      "details.card.incident",
      { class: alert.severity, open: at === 0, "data-key": incidentKey(alert) },
      h(
        "summary",
        h(
          "span.title",
          severityBadge(alert.severity),
          h("h2", alert.name),
          subject(alert),
          when(alert),
        ),
        h("span.sentence", alert.summary),
      ),
      h("div.parts", evidence(alert), advice(alert)),
    ),
  );
}

function subject({ labels }) {
  const parts = SUBJECT_LABELS.filter((name) => labels[name]).map(
    (name) => `${name} ${labels[name]}`,
  );
  return parts.length > 0 && h("bdi.muted", parts.join(", "));
}

function when(alert) {
  const onset = onsetOf(alert);
  return h(
    "span.muted.when",
    moment(onset) !== moment(alert.since) && ["began about ", time(onset), " · "],
    "fired ",
    time(alert.since, (ts) => ago(ts, source.now())),
  );
}

function advice(alert) {
  const list = steps(alert.name, alert.agent);
  return list && h("details.advice", { open: WIDE.matches }, h("summary", "What to do"), list);
}

export function evidence(alert) {
  const { traces, links, split, segments, ...others } = alert.evidence;
  const changes = [
    ...(others.version_changes ?? []).map((each) => [`Version ${each.version}`, each.since]),
    ...(others.judge_version_changes ?? []).map((each) => [
      `Judge version ${each.judge_version}`,
      each.since,
    ]),
  ];
  const bySegment = alert.name === "ScoreDrift" && segments?.length > 1;
  return [
    split &&
      h(
        "div",
        h("h3", `Cause: ${others.cause}`, h("span.muted", " with 99% intervals")),
        splitChart(split, others.cause),
      ),
    h(
      "div",
      changes.length > 0 && [
        h("h3", "Changed nearby"),
        changes.map(([what, ts]) => h("p", what, h("span.muted", ", first seen ", time(ts)))),
      ],
      traces?.length > 0 && [
        h("h3", "Example traces"),
        h(
          "ul.traces",
          traces.map((id, at) => example(alert.agent, id, links?.[at])),
        ),
      ],
      h(
        "details.evidence",
        { open: !split && Object.keys(others).length <= FEW_FACTS },
        h("summary", "Evidence"),
        bySegment && segmentTable(segments),
        facts(alert.name === "ScoreDrift" ? others : { ...others, segments }),
      ),
    ),
  ];
}

function example(agent, id, link) {
  const viewer = {
    href: link,
    rel: "noreferrer",
    target: "_blank",
    "aria-label": `${id} in your trace viewer`,
  };
  return h(
    "li",
    h("a", { href: traceLink(agent, id) }, h("code", id)),
    /^https?:\/\//.test(link) && h("a", viewer, "↗"),
  );
}

function segmentTable(segments) {
  return table(
    ["Segment", "Share of traffic", "Mean score"],
    segments.map((each) => [
      each.segment ?? "(none)",
      `${percent(each.baseline_share)} → ${percent(each.current_share)}`,
      `${score(each.baseline_mean)} → ${score(each.current_mean)}`,
    ]),
  );
}
