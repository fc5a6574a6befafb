// Which lines go on which time chart. The kinds of column are those of figures.py and history.py.

import { seriesColour } from "./chart.js";
import { targetName } from "./control.js";
import { duration, knobValue, number, percent, score, signed, words } from "./format.js";

/** A panel is `{title, format, lines}` with, optionally, a `band`, a `least` span and a `size`. */
export function panelsOf({ report, figures, settings, choices }) {
  const figure = columnsOf(figures);
  const setting = columnsOf(settings, report.ts);
  const one = (kind, style) =>
    figure(kind).map((line) => ({ ...line, label: null, colour: "series-0", ...style }));
  const each = (lines, style, from = 0) =>
    lines.map((line, at) => ({ ...line, colour: seriesColour(at + from), ...style }));
  const streams = figure("mean").map((mean) => stream(mean, figure));
  // Quality is the scores themselves when one judge gives them all, so the two share a chart.
  const only =
    streams.length === 1 && !report.drift.some((each) => each.member) ? streams.pop() : null;
  const level = (label, value, colour) => ({
    label,
    colour,
    shape: "dashed",
    points: figures.times.map((x) => ({ x, y: value })),
  });

  return [
    {
      title: "Quality",
      format: score,
      size: "tall",
      least: 0.2,
      within: [0, 1],
      band: only?.band,
      lines: [
        ...one("quality", { label: "Quality" }),
        ...(only?.lines ?? []).map((line, at) => ({ ...line, faint: at === 0 })),
        ...one("setpoint", {
          label: words(targetName(report)),
          colour: "text",
          shape: "dashed",
          stepped: true,
        }),
        ...(report.floor === null ? [] : [level("Floor", report.floor, "page")]),
      ],
    },
    ...streams,
    {
      title: "Divergence",
      note: "entropy of answers, bits",
      format: score,
      from: 0,
      lines: one("entropy", { colour: "series-3" }),
    },
    {
      title: "Disagreement",
      note: "pairs of members that differ",
      format: percent,
      from: 0,
      band: bandOf(figure, "disagreement"),
      lines: one("disagreement", { colour: "series-3" }),
    },
    { title: "Member weights", format: score, from: 0, lines: each(figure("weight")) },
    {
      title: "Disturbance",
      note: "how far short it would fall, unsteered",
      format: signed,
      least: 0.2,
      lines: one("disturbance", { colour: "series-1", filled: true }),
    },
    {
      title: "Effort",
      format: percent,
      from: 0,
      to: 1,
      lines: [
        ...one("effort", {
          label: figure("member effort").length ? "whole agent" : null,
          colour: "series-2",
          filled: true,
          stepped: true,
        }),
        ...each(figure("member effort"), { stepped: true }, 3),
      ],
    },
    ...setting("knob")
      .filter(varies)
      .map((line) => knob(line, Object.hasOwn(choices, line.label) && choices[line.label])),
    {
      title: "Outcomes",
      note: "that succeed",
      format: percent,
      least: 0.2,
      within: [0, 1],
      band: bandOf(figure, "outcomes"),
      lines: one("outcomes"),
    },
    {
      title: "Failures",
      format: percent,
      from: 0,
      least: 0.1,
      lines: each(figure("errors").filter(varies)),
    },
    {
      title: "Latency",
      note: "median",
      format: duration,
      from: 0,
      size: "short",
      lines: one("latency", { colour: "muted" }),
    },
    {
      title: "Cost",
      note: "mean",
      format: number,
      from: 0,
      size: "short",
      lines: one("cost", { colour: "muted" }).filter(varies),
    },
  ].filter((panel) => panel.lines.some((line) => line.shape !== "dashed"));
}

function varies({ points }) {
  return new Set(points.map(({ y }) => y).filter((y) => y !== null)).size > 1;
}

/** Settings are recorded only when they change, so theirs are carried forward to `until`. */
function columnsOf({ times, columns }, until) {
  return (wanted) =>
    columns
      .filter(({ kind }) => kind === wanted)
      .map(({ name, values }) => {
        const points = values.map((y, at) => ({ x: times[at], y }));
        if (until > times.at(-1)) points.push({ x: until, y: values.at(-1) });
        return { label: name, points };
      });
}

function bandOf(figure, name) {
  const [low, high] = ["low", "high"].map((kind) =>
    figure(kind).find((line) => line.label === name),
  );
  return low && high && { low: low.points, high: high.points };
}

function stream(mean, figure) {
  const prefix = `${mean.label}, `;
  const canaries = figure("canary").filter((line) => line.label.startsWith(prefix));
  return {
    title: mean.label,
    format: score,
    least: 0.2,
    within: [0, 1],
    band: bandOf(figure, mean.label),
    lines: [
      { ...mean, label: "Last 200 scores", colour: "series-0" },
      ...canaries.map((line, at) => ({
        ...line,
        label: line.label.slice(prefix.length),
        colour: seriesColour(3 + at),
      })),
    ],
  };
}

function knob(line, values) {
  return {
    title: line.label,
    note: "knob",
    size: "short",
    format: values ? (at) => knobValue(values[at] ?? "") : number,
    whole: line.points.every(({ y }) => y === null || Number.isInteger(y)),
    lines: [{ ...line, label: null, colour: "series-2", stepped: true }],
  };
}
