// A time axis that falls on round times of the reader's own clock.

import { clock, clockWithSeconds, day } from "./format.js";

const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const STEPS = [
  ...[1, 5, 10, 15, 30],
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 4, 7, 14, 30, 90, 365].map((n) => n * DAY),
];
const LABEL_WIDTH = 72; // pixels, with room between
const EDGE = 0.025; // of the axis; a label nearer to its end than this would be cut off

const local = (ts) => ts - new Date(ts * 1000).getTimezoneOffset() * MINUTE;

/** Options for a linear Chart.js scale of epoch seconds. */
export function timeTicks() {
  let step;
  return {
    afterBuildTicks(scale) {
      const { min, max } = scale;
      const least =
        ((max - min) * LABEL_WIDTH) / Math.max(scale.chart.width - LABEL_WIDTH, LABEL_WIDTH);
      step = STEPS.find((each) => each >= least) ?? least;
      const last = max - (max - min) * Math.max(EDGE, 20 / scale.chart.width);
      scale.ticks = [];
      for (let shown = Math.ceil(local(min) / step) * step; shown <= local(last); shown += step) {
        scale.ticks.push({ value: shown - (local(shown) - shown) });
      }
    },
    ticks: {
      autoSkip: false,
      callback(ts) {
        if (step >= DAY || local(ts) % DAY === 0) return day(ts);
        return step < MINUTE ? clockWithSeconds(ts) : clock(ts);
      },
    },
  };
}
