// An alert, with its cause, its evidence and its runbook steps.

import { h } from "./dom.js";
import { ago, duration, moment, percent, score, sentence, zonedMoment } from "./format.js";
import { choose, chosen, traceLink } from "./links.js";
import { facts, severityBadge, table, time } from "./parts.js";
import { incidentKey } from "./past.js";
import { stepsFor } from "./runbook.js";
import { splitChart } from "./scores.js";
import { inWords, sliceAgainstRest } from "./slices.js";
import { source } from "./source.js";

const FEW_FACTS = 8; // more would push the charts off the first screen
const WIDE = matchMedia("(min-width: 641px)");
const SUBJECT_LABELS = ["member", "metric", "judge", "version", "value", "arm"];

/** The cause's own start where the alert estimates one, and else when it fired. */
export const onsetOf = (alert) => Math.min(alert.evidence.onset ?? alert.since, alert.since);

/** Pages first; among equals the newest, which is the one that has just woken someone. */
export function worstFirst(alerts) {
  return alerts.toSorted(
    (a, b) => (b.severity === "page") - (a.severity === "page") || b.since - a.since,
  );
}

const linked = ({ incidents }) => incidents.find(({ ids }) => ids.includes(chosen("alert")));
const firing = ({ incidents }) => worstFirst(incidents.filter(({ isFiring }) => isFiring));

/** The alert that the page is about: the one in the address, or else the worst that fires. */
export const leadingAlert = (past) => linked(past) ?? firing(past)[0];

/** Those that fire, under the one in the address if that is over. */
export function incidentCards(past) {
  const leading = leadingAlert(past);
  const shown = [...(leading && !leading.isFiring ? [leading] : []), ...firing(past)];
  const isLost = chosen("alert") && past.isRead && !linked(past);
  return [
    isLost && h("p.banner", "The alert in this link is not among those kept for this agent."),
    shown.map((alert) => incidentCard(alert, alert === leading)),
  ];
}

function incidentCard(alert, leads) {
  function onclick(event) {
    if (leads || event.currentTarget.parentElement.open) return;
    event.preventDefault(); // the choice opens it
    choose({ alert: alert.id, range: null });
  }
  return h(
    "details.card.incident",
    {
      class: alert.isFiring ? alert.severity : "good",
      open: leads,
      "data-key": incidentKey(alert),
      "aria-current": leads && "true",
    },
    h(
      "summary",
      { onclick },
      h(
        "span.title",
        alert.isFiring ? severityBadge(alert.severity) : h("span.badge", "Resolved"),
        h("h2", alert.name),
        h("bdi.muted", subjectOf(alert)),
        when(alert),
      ),
      h("span.sentence", sentence(alert.summary, alert.ts)),
    ),
    h("div.parts", evidence(alert), alert.isFiring && advice(alert)),
  );
}

/** What tells it from other alerts of its name. */
export function subjectOf({ labels, evidence }) {
  const parts = SUBJECT_LABELS.filter((name) => labels[name]).map(
    (name) => `${name} ${labels[name]}`,
  );
  return [...new Set([...parts, inWords(evidence.where)])].filter(Boolean).join(", ");
}

function when(alert) {
  const { since, ts, isFiring } = alert;
  const onset = onsetOf(alert);
  return h(
    "span.muted.when",
    moment(onset) !== moment(since) && ["began about ", time(onset, zonedMoment), " · "],
    "fired ",
    time(since, isFiring ? () => ago(since, source.now()) : zonedMoment),
    !isFiring && ` · lasted ${duration(Math.round(ts - since))}`,
  );
}

function advice(alert) {
  const list = stepsFor(alert);
  return list && h("details.advice", { open: WIDE.matches }, h("summary", "What to do"), list);
}

export function evidence(alert) {
  const { traces, links, rounds, split, segments, where, slice, ...others } = alert.evidence;
  const changes = [
    ...(others.version_changes ?? []).map((each) => [`Version ${each.version}`, each.since]),
    ...(others.judge_version_changes ?? []).map((each) => [
      `Judge version ${each.judge_version}`,
      each.since,
    ]),
  ];
  const bySegment = alert.name === "ScoreDrift" && segments?.length > 1;
  const sliced = sliceAgainstRest(alert);
  return [
    sliced,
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
        changes.map(([what, ts]) =>
          h("p", what, h("span.muted", ", first seen ", time(ts, zonedMoment))),
        ),
      ],
      traces?.length > 0 && [
        h("h3", "Example traces"),
        h(
          "ul.traces",
          traces.map((id, at) => example(alert.agent, id, links?.[at])),
        ),
      ],
      rounds?.length > 0 && [
        h("h3", "Example rounds"),
        h(
          "ul.traces",
          rounds.map((id) => example(alert.agent, id)),
        ),
      ],
      h(
        "details.evidence",
        { open: !split && !sliced && Object.keys(others).length <= FEW_FACTS },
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
