// What a mouse or a finger does on a time chart: read the values at a moment, or drag to zoom.

import { exactMoment } from "./format.js";

const LEAST_DRAG = 12; // pixels; less is a click
const REACH = 24; // pixels beyond its ends at which a line is still read

/** Chart.js options. A stepped line gives the value in force, and any other its nearest point. */
export function reading(format) {
  Chart.Interaction.modes.moment = pointsAt;
  Chart.Tooltip.positioners.pointer = (items, at) => items.length > 0 && at;
  const callbacks = {
    title: ([item]) =>
      item && `${item.dataset.stepped ? "Since " : ""}${exactMoment(item.parsed.x)}`,
    label: (item) => `${item.dataset.label}: ${format(item.parsed.y)}`,
  };
  return {
    interaction: { mode: "moment" },
    plugins: { tooltip: { position: "pointer", callbacks } },
  };
}

function pointsAt(chart, { x }) {
  return chart.data.datasets.flatMap(({ data, stepped }, datasetIndex) => {
    const elements = chart.getDatasetMeta(datasetIndex).data;
    if (!data.length || x < elements[0].x - REACH || x > elements.at(-1).x + REACH) return [];
    const before = elements.findLastIndex((element) => element.x <= x);
    const [left, right] = [elements[before], elements[before + 1]];
    const index = !stepped && right && (!left || right.x - x < x - left.x) ? before + 1 : before;
    if ((data[index]?.y ?? null) === null) return [];
    return [{ element: elements[index], datasetIndex, index }];
  });
}

/** Attributes for a chart. The styles leave upright swipes to the browser, which cancels them. */
export function dragToZoom(zoom) {
  const chartOf = (event) => Chart.getChart(event.currentTarget.firstChild);
  const select = (event, selection) => Object.assign(chartOf(event), { selection }).draw();
  return {
    onpointerdown(event) {
      if (event.button || !event.isPrimary) return select(event, null);
      event.currentTarget.firstChild.setPointerCapture(event.pointerId);
      select(event, [event.offsetX, event.offsetX]);
    },
    onpointermove(event) {
      const { selection } = chartOf(event);
      if (selection) select(event, [selection[0], event.offsetX]);
    },
    onpointercancel: (event) => select(event, null),
    onpointerup(event) {
      const {
        selection,
        scales: { x },
      } = chartOf(event);
      select(event, null);
      if (!selection || Math.abs(selection[1] - selection[0]) < LEAST_DRAG) return;
      const [from, to] = selection
        .map((pixel) => Math.min(Math.max(x.getValueForPixel(pixel), x.min), x.max))
        .sort((a, b) => a - b);
      if (to - from >= 1) zoom(Math.floor(from), Math.ceil(to));
    },
  };
}
