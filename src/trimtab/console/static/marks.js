// What happened, drawn across the time charts: alerts as shaded spans, the rest as lines.

import { colour } from "./chart.js";
import { words } from "./format.js";
import { worstFirst } from "./incident.js";

const [ROWS, ROW_HEIGHT] = [2, 15]; // of labels, above the first chart
export const MARK_ROWS_HEIGHT = ROWS * ROW_HEIGHT + 2;

/** The most important first, since a label that finds no room is left out. */
export function marksOf({ past, report }) {
  const alerts = worstFirst(past.incidents).map((alert) => ({
    label: alert.name,
    colour: alert.severity === "page" ? "page" : "ticket",
    at: alert.since,
    until: alert.isFiring ? Infinity : alert.ts,
  }));
  const versions = Object.entries(report.versions).map(([label, { first_seen: at }]) => ({
    label,
    at,
    colour: "text",
  }));
  const releases = versions.toSorted((a, b) => a.at - b.at).slice(1);
  const commands = past.commands
    .filter(({ applied }) => applied)
    .map(({ command, ts }) => ({
      label: words(command.step ?? command.op),
      at: ts,
      colour: "muted",
    }));
  return [...releases, ...alerts, ...commands];
}

export const marksPlugin = {
  id: "marks",

  beforeDatasetsDraw(chart) {
    const { all, labelled } = chart.config.options.marks;
    const {
      ctx,
      chartArea: area,
      scales: { x },
    } = chart;
    const pixel = (ts) => x.getPixelForValue(Math.min(Math.max(ts, x.min), x.max));
    const marks = all.filter(({ at, until = at }) => at <= x.max && until >= x.min);
    const rows = Array.from({ length: ROWS }, () => []);
    ctx.save();
    shade(
      ctx,
      area,
      marks
        .filter((mark) => mark.colour === "page")
        .map((mark) => [pixel(mark.at), pixel(mark.until)]),
      colour("page", 0.06),
    );
    for (const mark of marks) {
      const left = Math.round(pixel(mark.at)) + 0.5;
      const top = labelled ? writeLabel(ctx, area, rows, mark, left) : area.top;
      if (mark.at >= x.min) rule(ctx, mark, left, top, area.bottom);
    }
    if (chart.selection)
      shade(ctx, area, [chart.selection.toSorted((a, b) => a - b)], colour("series-0", 0.15));
    ctx.restore();
  },
};

/** One path, so that spans which overlap are no darker. */
function shade(ctx, area, spans, fill) {
  ctx.beginPath();
  for (const [left, right] of spans) ctx.rect(left, area.top, right - left, area.height);
  ctx.fillStyle = fill;
  ctx.fill();
}

function rule(ctx, mark, left, top, bottom) {
  ctx.strokeStyle = colour(mark.colour, 0.6);
  ctx.lineWidth = 1;
  ctx.setLineDash(mark.until ? [] : [2, 3]);
  ctx.beginPath();
  ctx.moveTo(left, top);
  ctx.lineTo(left, bottom);
  ctx.stroke();
}

/** Writes beside the line, wherever there is room, and gives the height that the line reaches. */
function writeLabel(ctx, area, rows, mark, at) {
  const text = mark.label.length > 24 ? `${mark.label.slice(0, 23)}…` : mark.label;
  ctx.font = `600 11px ${Chart.defaults.font.family}`;
  const width = ctx.measureText(text).width + 8;
  const sides = mark.until ? [at, at - width] : [at - width, at]; // a cause comes before its alert
  for (const [row, taken] of rows.entries()) {
    const isFree = (left) =>
      left >= 0 &&
      left + width <= area.right + 4 &&
      taken.every(([from, to]) => left >= to || left + width <= from);
    const left = sides.find(isFree);
    if (left === undefined) continue;
    const top = area.top - (row + 1) * ROW_HEIGHT;
    taken.push([left, left + width]);
    Object.assign(ctx, { fillStyle: colour(mark.colour), textBaseline: "top" });
    ctx.fillText(text, left + 4, top);
    return row ? area.top : top;
  }
  return area.top;
}
