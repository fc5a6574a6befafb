// Where in the traffic a change is: the slice that an alert blames, and every dimension's values.

import { h } from "./dom.js";
import { duration, number, percent, score, signed, words } from "./format.js";
import { choose, chosen, linkWith } from "./links.js";
import { card, segments, table, time } from "./parts.js";

const COLUMNS = {
  share: percent,
  quality: score,
  errors: percent,
  latency: duration,
  cost: number,
};
const RATIO_ALERTS = ["LatencyDrift", "CostDrift", "BehaviourDrift"]; // their shifts are logarithms

export const inWords = (where) =>
  Object.entries(where ?? {})
    .map(([name, value]) => `${name} ${value}`)
    .join(" and ");

/** How far the slice has moved, beside how far all other traffic has. */
export function sliceAgainstRest({ name, labels, evidence: { where, slice, cause } }) {
  if (!slice || !inWords(where)) return null;
  const isShare = name === "ErrorRateHigh" || labels.metric === "empty_results";
  const isRatio = RATIO_ALERTS.includes(name) && !isShare;
  const level = isShare ? percent : ({ ScoreDrift: score, LatencyDrift: duration }[name] ?? number);
  const change = (shift) => {
    if (isRatio) return `×${Math.exp(shift).toFixed(2)}`;
    return isShare ? `${shift < 0 ? "−" : "+"}${percent(Math.abs(shift))}` : signed(shift);
  };
  const longest = Math.max(Math.abs(slice.shift), Math.abs(slice.rest_shift)) || 1;
  const bar = (label, shift, tone) =>
    h(
      "li",
      { class: tone },
      h("bdi", label),
      h("span.bar", h("span", { style: { width: `${(100 * Math.abs(shift)) / longest}%` } })),
      h("b", change(shift)),
    );
  const [[by, value]] = Object.entries(where);
  return h(
    "div",
    h("h3", "Where: ", h("a", { href: linkWith({ by, slice: value }) }, inWords(where))),
    cause !== "mix" &&
      h(
        "ul.bars",
        { "aria-label": "The slice against the rest" },
        bar("This slice", slice.shift, "page"),
        bar("The rest", slice.rest_shift),
      ),
    h(
      "p.note",
      `It went from ${level(slice.baseline_mean)} to ${level(slice.current_mean)}. `,
      `It is ${percent(slice.share)} of traffic, and usually ${percent(slice.baseline_share)}.`,
    ),
  );
}

/** It opens on the dimension that the leading alert blames. */
export function slicesCard({ slices, alerts }, leading) {
  const dimensions = Object.keys(slices?.dimensions ?? {});
  if (!dimensions.length) return null;
  const wanted = [chosen("by"), ...Object.keys(leading?.evidence.where ?? {})];
  const by = wanted.find((name) => dimensions.includes(name)) ?? dimensions[0];
  const rows = slices.dimensions[by];
  const columns = Object.entries(COLUMNS).filter(([name]) => rows.some((row) => row[name]));
  const blame = (value) => alerts.find(({ evidence }) => evidence.where?.[by] === value);
  const cell = (level, format) =>
    level
      ? [format(level.now), level.usual !== null && h("div.note", format(level.usual))]
      : format(null);
  const name = (value) =>
    h(
      "a.slice",
      { href: linkWith({ by, slice: value }), "aria-current": chosen("slice") === value && "true" },
      h("bdi", value),
      blame(value) && h("span.badge", { class: blame(value).severity }, blame(value).name),
    );
  return card(
    "Slices",
    ["Since ", time(slices.since), ", with what is usual underneath. The largest come first."],
    segments(
      "Dimension",
      dimensions.map((each) => [each, each]),
      by,
      (each) => choose({ by: each, slice: null }),
    ),
    table(
      [by, "Volume", ...columns.map(([each]) => words(each))],
      rows.map((row) => [
        name(row.value),
        number(row.volume),
        ...columns.map(([each, format]) => cell(row[each], format)),
      ]),
    ),
  );
}
