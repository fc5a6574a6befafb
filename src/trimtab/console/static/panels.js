// Which lines go on which time chart. A chart that a row of the figures' table names gets a plain
// panel with no code here. Those below need more: a scale, a partner, or a place near the top.

import { SERIES_COLOURS, seriesColour } from "./chart.js";
import { knobName, targetName } from "./control.js";
import { duration, knobValue, number, percent, score, signed, words } from "./format.js";
import { knobLines, linesOf } from "./lines.js";
import { charts } from "./source.js";

const SCORES = { format: score, least: 0.2, within: [0, 1] };

/**
 * A panel is `{title, format, lines}`, and optionally has a `note`, a `band`, a `size`, and for its
 * axis `from`, `to` or a `least` span. One that is `minor` is shown only on request.
 */
export function panelsOf(data, span) {
  const [find, asked] = [linesOf(data, span), new Set()];
  const lines = (kind) => (asked.add(kind), find(kind));
  const designed = [
    ...scorePanels(data, span, lines),
    ...rolloutPanels(span, lines),
    ...groupPanels(data, lines),
    ...controlPanels(data, lines),
    ...signalPanels(data, lines),
  ];
  const others = Object.keys(charts).filter((kind) => !asked.has(kind));
  return [...designed, ...others.flatMap((kind) => plainPanels(kind, find(kind)))].filter((panel) =>
    panel.lines.some((line) => line.shape !== "dashed"),
  );
}

/** The one line of a figure without labels, with its band. */
const single = (lines, style) => ({
  band: lines[0]?.band,
  lines: lines.map((line) => ({ colour: "series-0", ...line, ...style })),
});

/** When there are too many to tell apart, those that are `blamed` or moved most get the colours. */
function several(lines, { blamed = [], first = 0, ...style } = {}) {
  const extent = (line) => Math.max(...known(line)) - Math.min(...known(line));
  const rank = (a, b) => blamed.includes(b.name) - blamed.includes(a.name) || extent(b) - extent(a);
  const coloured = lines.length > SERIES_COLOURS ? lines.toSorted(rank).slice(0, 3) : lines;
  return lines.map((line) => ({
    ...line,
    ...style,
    label: line.name || null,
    ...(coloured.includes(line)
      ? { colour: seriesColour(first + coloured.indexOf(line)) }
      : { colour: "muted", faint: true, legend: "others" }),
  }));
}

const known = ({ points }) => points.map(({ y }) => y).filter((y) => y !== null);
const varies = (line) => new Set(known(line)).size > 1;

/** A figure's name gives its unit. */
function formatOf(name) {
  if (/seconds|latency/.test(name)) return duration;
  return /ratio|share|empty/.test(name) ? percent : number;
}

function plainPanels(kind, lines) {
  const { figure, help } = charts[kind];
  const panel = (title, name) => ({ title, note: help, format: formatOf(`${figure} ${name}`) });
  if (!lines.some(({ band }) => band))
    return [{ ...panel(words(kind), ""), lines: several(lines) }];
  return lines.map((line) => ({
    ...panel([words(kind), line.name].filter(Boolean).join(": "), line.name),
    ...single([line]),
  }));
}

function scorePanels({ report }, span, lines) {
  const streams = lines("mean").map((mean) => stream(mean, lines("canary")));
  // Quality is the scores themselves when one judge gives them all, so the two share a chart.
  const only = streams.length === 1 && !report.drift.some((each) => each.member) && streams.pop();
  const target = { label: words(targetName(report)), colour: "text", shape: "dashed" };
  const floor = { label: "Floor", colour: "page", shape: "dashed", stepped: true };
  const isLearnt = report.control?.status === "watching" && report.floor !== null;
  const quality = {
    ...SCORES,
    title: "Quality",
    size: "tall",
    band: only?.band,
    lines: [
      ...single(lines("quality"), { label: "Quality" }).lines,
      ...(only?.lines ?? []),
      ...single(lines("setpoint"), { ...target, stepped: true }).lines.filter(() => !isLearnt),
      ...(report.floor === null
        ? []
        : [{ ...floor, points: span.map((x) => ({ x, y: report.floor })) }]),
    ],
  };
  return [quality, ...streams];
}

function stream(mean, canaries) {
  const prefix = `${mean.name}, `;
  const versions = canaries
    .filter(({ name }) => name.startsWith(prefix))
    .map((line) => ({ ...line, name: line.name.slice(prefix.length) }));
  const label = mean.isStored ? "Scores, by their own time" : "Last 200 scores";
  return {
    ...SCORES,
    title: mean.name,
    band: mean.band,
    lines: [{ ...mean, label, colour: "series-3" }, ...several(versions, { first: 4 })],
  };
}

function rolloutPanels([from, to], lines) {
  const margins = lines("margin");
  // The first intervals are so wide that they would hide the margin.
  const reach = (line) => {
    const latest = [line, ...margins].map((each) => Math.abs(known(each).at(-1) ?? 0));
    return Math.max(Math.ceil(3 * Math.max(...latest) * 10) / 10, 0.1);
  };
  const difference = (line) => ({
    title: ["Rollout: quality", line.name].filter(Boolean).join(", "),
    note: "the candidate’s, less the usual",
    format: signed,
    from: -reach(line),
    to: reach(line),
    band: line.band && { ...line.band, label: "Interval" },
    minor: !line.points.some(({ x, y }) => y !== null && x >= from && x <= to),
    lines: [
      { ...line, label: "Difference", colour: "series-0" },
      ...margins
        .filter(({ name }) => name === line.name)
        .map((margin) => ({ ...margin, label: "Margin", colour: "page", shape: "dashed" })),
    ],
  });
  const share = { title: "Rollout: share", note: "of traffic", format: percent, from: 0, to: 1 };
  return [
    { ...share, lines: several(lines("rollout share"), { stepped: true, first: 2 }) },
    ...lines("difference").map(difference),
  ];
}

function groupPanels({ past }, lines) {
  const blamed = past.incidents.flatMap(({ evidence }) => evidence.moved ?? []);
  return [
    {
      title: "Divergence",
      note: "entropy of answers, bits",
      format: score,
      from: 0,
      ...single(lines("entropy"), { colour: "series-3" }),
    },
    {
      title: "Disagreement",
      note: "pairs of members that differ",
      format: percent,
      from: 0,
      ...single(lines("disagreement"), { colour: "series-3" }),
    },
    {
      title: "Member weights",
      format: score,
      from: 0,
      lines: several(lines("weight"), { blamed }),
    },
  ];
}

function controlPanels(data, lines) {
  const members = several(lines("member effort"), { stepped: true, first: 3 });
  const whole = { colour: "series-2", filled: true, stepped: true };
  const effort = single(lines("effort"), {
    ...whole,
    label: members.length ? "whole agent" : null,
  });
  return [
    {
      title: "Disturbance",
      note: "how far short it would fall, unsteered",
      format: signed,
      least: 0.2,
      ...single(lines("disturbance"), { colour: "series-1", filled: true }),
    },
    { title: "Effort", format: percent, from: 0, to: 1, lines: [...effort.lines, ...members] },
    ...knobLines(data).map((line) => knobPanel(line, data)),
  ];
}

/** Values that are not numbers are drawn by their place in the config's list. */
function knobPanel(line, { report, action }) {
  const declared = report.knobs.find((knob) => knobName(knob) === line.name)?.values ?? [];
  const names = known(line).some((y) => typeof y !== "number") && [
    ...new Set([...declared, ...known(line)]),
  ];
  const points = line.points.map(({ x, y }) => ({
    x,
    y: names && y !== null ? names.indexOf(y) : y,
  }));
  return {
    title: line.name,
    note: action?.shadow ? "knob, in shadow" : "knob",
    size: "short",
    minor: !varies(line),
    format: names ? (at) => knobValue(names[at] ?? "") : number,
    whole: known({ points }).every(Number.isInteger),
    lines: [{ points, colour: "series-2", stepped: true }],
  };
}

function signalPanels({ report }, lines) {
  const amounts = report.signals?.amounts ?? {};
  const isSteered = report.knobs.some(({ value }) => value !== undefined);
  const failures = lines("errors").filter((line) => known(line).some(Boolean));
  const names = lines("amount").map(({ name }) => name);
  const main = ["turn_latency", "call_latency"].find((name) => names.includes(name));
  const amount = (line) => ({
    title: words(line.name),
    note: isSteered && "less what the knobs have done to it",
    format: formatOf(line.name),
    from: 0,
    minor:
      ![main, "cost"].includes(line.name) &&
      ["normal", "learning", undefined].includes(amounts[line.name]?.state),
    ...single([line]),
  });
  const window = (kind, note, format, minor) => ({
    title: words(kind),
    note,
    format,
    from: 0,
    size: "short",
    minor,
    ...single(
      lines(kind).filter((line) => known(line).some(Boolean)),
      { colour: "muted" },
    ),
  });
  return [
    {
      ...SCORES,
      title: "Outcomes",
      note: "that succeed",
      format: percent,
      ...single(lines("outcomes")),
    },
    {
      title: "Failures",
      format: percent,
      from: 0,
      least: 0.1,
      band: failures.length === 1 && failures[0].band,
      lines: several(failures),
    },
    ...lines("amount").map(amount),
    window("latency", "median of the window", duration, Boolean(main) && !isSteered),
    window("cost", "mean of the window", number, names.includes("cost") && !isSteered),
    {
      title: "Traffic",
      note: `${report.signals?.traffic?.unit} in an hour`,
      format: number,
      from: 0,
      ...single(lines("traffic")),
    },
  ];
}
