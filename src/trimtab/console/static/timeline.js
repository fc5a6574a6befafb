// An agent's figures over time, stacked on one axis, with alerts, releases and commands marked.

import { axis, chart, colour, legend } from "./chart.js";
import { h } from "./dom.js";
import { count, duration, zone } from "./format.js";
import { onsetOf } from "./incident.js";
import { earliest } from "./lines.js";
import { choose, chosen } from "./links.js";
import { MARK_ROWS_HEIGHT, marksOf, marksPlugin } from "./marks.js";
import { panelsOf } from "./panels.js";
import { segments } from "./parts.js";
import { dragToZoom, reading } from "./pointer.js";
import { timeTicks } from "./ticks.js";

const RANGES = [
  ["1 h", 3600],
  ["6 h", 6 * 3600],
  ["24 h", 86400],
  ["7 d", 7 * 86400],
];
const [BEFORE, AFTER] = [2, 0.5]; // what is shown around an incident, in its own lengths
const LEAST_SPAN = 20; // seconds
const LEAST_INCIDENT = 300; // seconds
const UNTHINNED = 150; // seconds; an agent is reported at least every minute
const SPECK = 0.01; // of a chart's width; a shorter line would not be seen, so it gets dots
const AXIS_WIDTH = 52; // pixels; the same for every panel, so that their times line up

export function timelineCard(data, leading) {
  const ranges = rangesOf(data, leading);
  const { key, span } = currentRange(ranges);
  const all = panelsOf(data, span);
  const [isWhole, minor] = [chosen("charts") === "all", all.filter((panel) => panel.minor).length];
  const panels = all.filter((panel) => isWhole || !panel.minor);
  const view = { span, marks: marksOf(data), zoom: (...ends) => choose({ range: ends.join("-") }) };
  const options = ranges.map((range) => [range.name, range.key]);
  const toggle = () => choose({ charts: isWhole ? null : "all" });
  return h(
    "section.card.timeline",
    h(
      "div.heading",
      h("h2", "Over time"),
      segments("Time range", options, key, (range) => choose({ range })),
    ),
    panels.map((panel, at) =>
      figure(panel, { ...view, labelled: at === 0, last: at === panels.length - 1 }),
    ),
    h(
      "p.note",
      panels.length
        ? `Times are in ${zone}. Drag across a chart to zoom. ${thinning(data.figures, span)}`
        : "Charts appear once there are 20 scores, or some rounds or turns. ",
      minor > 0 &&
        h(
          "button.link",
          { onclick: toggle },
          isWhole ? "Fewer charts" : count(minor, "more chart"),
        ),
    ),
  );
}

function rangesOf(data, leading) {
  const end = data.report.ts;
  const start = Math.min(earliest(data), end - LEAST_SPAN);
  const ranges = [
    ...(leading ? [["Incident", around(leading, start, end)]] : []),
    ...RANGES.map(([name, length]) => [name, [end - length, end]]),
  ].filter(([, [from, to]]) => from < to && (from > start || (from === start && to < end)));
  return [...ranges, ["All", [start, end]]].map(([name, span]) => ({
    name,
    span,
    key: name.replace(" ", "").toLowerCase(),
  }));
}

function around(alert, start, end) {
  const [onset, over] = [onsetOf(alert), alert.isFiring ? end : alert.ts];
  const length = Math.max(over - onset, LEAST_INCIDENT);
  return [Math.max(onset - BEFORE * length, start), Math.min(over + AFTER * length, end)];
}

/** The address has a button's key, or the two ends of a drag in epoch seconds. */
function currentRange(ranges) {
  const wanted = chosen("range") ?? "incident";
  const [from, to] =
    wanted
      .match(/^(\d{1,10})-(\d{1,10})$/)
      ?.slice(1)
      .map(Number) ?? [];
  if (from < to) return { span: [from, to] };
  return ranges.find(({ key }) => key === wanted) ?? ranges.at(-1);
}

function thinning({ times }, [from, to]) {
  const gaps = times.slice(1).map((ts, at) => (ts > from && times[at] < to ? ts - times[at] : 0));
  const widest = Math.max(0, ...gaps);
  return widest > UNTHINNED
    ? `Older reports are thinned, and in this range are up to ${duration(widest)} apart. `
    : "";
}

function figure(panel, view) {
  const { title, note, format, lines, band } = panel;
  const named = lines
    .filter((line) => line.label)
    .map((line) => ({
      label: line.legend ?? line.label,
      colour: line.colour,
      shape: line.faint ? "faint" : line.shape,
    }));
  const entries = [
    ...new Map(named.map((entry) => [entry.label, entry])).values(),
    ...(band ? [{ label: band.label ?? "Baseline band", colour: "band", shape: "area" }] : []),
  ];
  const spoken = lines.map((line) => {
    const values = visible(line.points, view.span)
      .map(({ y }) => y)
      .filter((y) => y !== null);
    return `${line.label ?? title} from ${format(values[0])} to ${format(values.at(-1))}`;
  });
  return h(
    "figure",
    { "data-key": `${title} ${note}`, class: panel.size ?? (view.labelled && "tall") },
    h(
      "figcaption",
      h("h3", h("bdi", title), note && h("span.muted", ` ${note}`)),
      entries.length > 0 && legend(entries),
    ),
    chart(`${title} over time: ${spoken.join("; ")}.`, config(panel, view), dragToZoom(view.zoom)),
  );
}

/** Those in the span, and one on each side so that a line reaches the edges. */
function visible(points, [from, to]) {
  const first = Math.max(
    points.findLastIndex(({ x }) => x <= from),
    0,
  );
  const beyond = points.findIndex(({ x }) => x >= to);
  return points.slice(first, beyond < 0 ? undefined : beyond + 1);
}

function config(panel, { span, marks, labelled, last }) {
  const { title, format, lines, band } = panel;
  const datasets = lines.map((line) => dataset(line, title, span));
  if (band) {
    const edge = {
      borderWidth: 0,
      pointRadius: 0,
      pointHoverRadius: 0,
      backgroundColor: colour("band", 0.55),
    };
    datasets.push(
      { ...edge, label: "Band, low", data: visible(band.low, span) },
      { ...edge, label: "Band, high", data: visible(band.high, span), fill: "-1" },
    );
  }
  const time = axis({
    type: "linear",
    min: span[0],
    max: span[1],
    grid: { display: false },
    ...timeTicks(),
    display: labelled || last,
    afterFit: (scale) => Object.assign(scale, { paddingLeft: 0, paddingRight: 0 }),
  });
  const value = axis({
    ...valueRange(panel, datasets),
    ticks: {
      maxTicksLimit: panel.size === "short" ? 3 : 5,
      callback: (y) => format(y),
      precision: panel.whole ? 0 : undefined,
    },
    afterFit: (scale) => Object.assign(scale, { width: AXIS_WIDTH }),
  });
  return {
    type: "line",
    data: { datasets },
    plugins: [marksPlugin],
    options: {
      layout: { padding: { top: labelled ? MARK_ROWS_HEIGHT : 0, right: 4 } },
      scales: { x: time, y: value },
      ...reading(format),
      marks: { all: marks, labelled },
    },
  };
}

function dataset(line, title, span) {
  const data = visible(line.points, span);
  const alone = ({ dataIndex: at }) =>
    (data[at - 1]?.y ?? null) === null && (data[at + 1]?.y ?? null) === null;
  const known = data.filter(({ y }) => y !== null);
  const isSpeck = known.at(-1)?.x - known[0]?.x < SPECK * (span[1] - span[0]);
  return {
    label: line.label ?? title,
    data,
    stepped: line.stepped,
    fill: line.filled && "origin",
    borderColor: colour(line.colour, line.faint ? 0.55 : 1),
    backgroundColor: colour(line.colour, 0.12),
    borderWidth: line.faint || line.shape ? 1 : 1.75,
    borderDash: line.shape === "dashed" ? [4, 4] : [],
    borderJoinStyle: "round",
    pointRadius: (point) => (isSpeck || alone(point) ? 2 : 0),
    pointHoverRadius: 3,
  };
}

/** Wide enough that noise does not fill the chart and look like an incident. */
function valueRange({ from, to, least = 0, within = [-Infinity, Infinity] }, datasets) {
  if (from !== undefined) return { min: from, max: to, suggestedMax: least || undefined };
  const values = datasets.flatMap(({ data }) => data.map(({ y }) => y)).filter((y) => y !== null);
  const middle = values.length ? (Math.min(...values) + Math.max(...values)) / 2 : 0.5;
  const centre = Math.min(Math.max(middle, within[0] + least / 2), within[1] - least / 2);
  return least ? { suggestedMin: centre - least / 2, suggestedMax: centre + least / 2 } : {};
}
