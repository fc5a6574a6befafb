// An agent's figures over time, stacked on one axis, with alerts, releases and commands marked.

import { axis, chart, colour, legend } from "./chart.js";
import { h } from "./dom.js";
import { exactMoment, zone } from "./format.js";
import { incidentStart } from "./incident.js";
import { MARK_ROWS_HEIGHT, marksOf, marksPlugin } from "./marks.js";
import { panelsOf } from "./panels.js";
import { timeTicks } from "./ticks.js";

const RANGES = [
  ["1 h", 3600],
  ["6 h", 6 * 3600],
  ["24 h", 86400],
  ["7 d", 7 * 86400],
];
const CONTEXT = 3; // an incident is shown with twice its length of what came before
const LEAST_SPAN = 20; // seconds
const LEAST_INCIDENT = 900; // seconds
const LEAST_DRAG = 12; // pixels; less is a click
const AXIS_WIDTH = 52; // pixels; the same for every panel, so that their times line up

export function timelineCard(redraw) {
  let chosen; // a name from the buttons, or a dragged [from, to]
  const choose = (range) => {
    chosen = range;
    redraw();
  };

  return (data) => {
    const ranges = rangesOf(data);
    const current = chosen ?? (ranges[0].name === "Incident" ? "Incident" : "All");
    const span = Array.isArray(current)
      ? current
      : (ranges.find(({ name }) => name === current) ?? ranges.at(-1)).span;
    const panels = panelsOf(data);
    const marks = marksOf(data);
    return h(
      "section.card.timeline",
      h(
        "div.heading",
        h("h2", "Over time"),
        h(
          "div.segments",
          { role: "group", "aria-label": "Time range" },
          ranges.map(({ name }) =>
            h(
              "button",
              { "aria-pressed": String(name === current), onclick: () => choose(name) },
              name,
            ),
          ),
        ),
      ),
      panels.map((panel, at) =>
        figure(panel, {
          span,
          marks,
          labelled: at === 0,
          last: at === panels.length - 1,
          zoom: choose,
        }),
      ),
      h(
        "p.note",
        panels.length
          ? `Times are in ${zone}. Drag across a chart to zoom.`
          : "Charts appear once there are 20 scores, or some rounds or turns.",
      ),
    );
  };
}

function rangesOf({ report, figures }) {
  const end = report.ts;
  const known = Math.max(end - (figures.times[0] ?? end), LEAST_SPAN);
  const incident = Math.max(CONTEXT * (end - incidentStart(report)), LEAST_INCIDENT);
  const lengths = [
    ...(report.alerts.length && incident < known ? [["Incident", incident]] : []),
    ...RANGES.filter(([, length]) => length < known),
    ["All", known],
  ];
  return lengths.map(([name, length]) => ({ name, span: [end - length, end] }));
}

function figure(panel, view) {
  const { title, note, format, lines, band } = panel;
  const entries = [
    ...lines
      .filter((line) => line.label && line.label !== title)
      .map((line) => ({ ...line, shape: line.faint ? "faint" : line.shape })),
    ...(band ? [{ label: "Baseline band", colour: "band", shape: "area" }] : []),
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
  const callbacks = {
    title: ([item]) => item && exactMoment(item.parsed.x),
    label: (item) => `${item.dataset.label}: ${format(item.parsed.y)}`,
  };
  return {
    type: "line",
    data: { datasets },
    plugins: [marksPlugin],
    options: {
      layout: { padding: { top: labelled ? MARK_ROWS_HEIGHT : 0, right: 4 } },
      scales: { x: time, y: value },
      plugins: { tooltip: { callbacks, filter: (item) => item.parsed.y !== null } },
      marks: { all: marks, labelled },
    },
  };
}

function dataset(line, title, span) {
  const data = visible(line.points, span);
  const alone = ({ dataIndex: at }) =>
    (data[at - 1]?.y ?? null) === null && (data[at + 1]?.y ?? null) === null;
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
    pointRadius: (point) => (alone(point) ? 2 : 0),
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

function dragToZoom(zoom) {
  const chartOf = (event) => Chart.getChart(event.currentTarget.firstChild);
  const select = (event, selection) => Object.assign(chartOf(event), { selection }).draw();
  return {
    onpointerdown(event) {
      if (event.pointerType !== "mouse" || event.button) return; // a finger scrolls and reads
      event.currentTarget.firstChild.setPointerCapture(event.pointerId);
      select(event, [event.offsetX, event.offsetX]);
    },
    onpointermove(event) {
      const { selection } = chartOf(event);
      if (selection) select(event, [selection[0], event.offsetX]);
    },
    onpointerup(event) {
      const {
        selection,
        scales: { x },
      } = chartOf(event);
      select(event, null);
      if (!selection || Math.abs(selection[1] - selection[0]) < LEAST_DRAG) return;
      const times = selection.map((pixel) =>
        Math.min(Math.max(x.getValueForPixel(pixel), x.min), x.max),
      );
      if (Math.abs(times[1] - times[0]) >= 1) zoom(times.toSorted((a, b) => a - b));
    },
  };
}
