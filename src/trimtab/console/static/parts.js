// Small pieces that several pages share.

import { h } from "./dom.js";
import { exactMoment, moment, number, words } from "./format.js";

const EPOCH_SECONDS = [1e9, 7e9]; // the years 2001 to 2191
const TABLE_COLUMNS = 8;
const TIME_FIELD = /^(ts|at|since|onset|last_event)$|_(at|seen|since|until)$/;

export function severityBadge(severity) {
  return severity !== "none" && h("span.badge", { class: severity }, words(severity));
}

/** How an agent is held back, from its `mode` and the kinds of its `holds`. */
export function restraintsOf({ mode, holds }) {
  const isOwnMode = (kind) => kind === "mode" && mode !== "normal";
  return [
    mode && mode !== "normal" && words(mode),
    holds.includes("pause") && "Paused",
    holds.some((kind) => kind !== "pause" && !isOwnMode(kind)) && "Overridden",
  ].filter(Boolean);
}

export const restraintBadges = (agent) =>
  restraintsOf(agent).map((name) =>
    h("span.badge", { class: ["Paused", "Overridden"].includes(name) ? "operator" : "page" }, name),
  );

export function time(ts, format = moment) {
  const iso = new Date(ts * 1000).toISOString();
  return h("time", { datetime: iso, title: iso }, format(ts));
}

export function card(title, note, ...contents) {
  return h(
    "section.card",
    { "data-key": title },
    h("h2", title),
    note && h("p.note", note),
    contents,
  );
}

/** Buttons of which one is pressed. `options` are pairs of a label and a value. */
export function segments(label, options, current, pick) {
  const button = ([text, value]) =>
    h(
      "button",
      { "data-key": text, "aria-pressed": String(value === current), onclick: () => pick(value) },
      text,
    );
  return h("div.segments", { role: "group", "aria-label": label }, options.map(button));
}

export function meter(fraction) {
  return h(
    "span.meter",
    { "aria-hidden": "true" },
    h("span", { style: { width: `${fraction * 100}%` } }),
  );
}

/** The first column names each row; the others are figures. */
export function table(headings, rows) {
  return h(
    "div.scrolls",
    h(
      "table.figures",
      h(
        "thead",
        h(
          "tr",
          headings.map((heading) => h("th", { scope: "col" }, heading)),
        ),
      ),
      h(
        "tbody",
        rows.map(([name, ...cells]) =>
          h(
            "tr",
            h("th", { scope: "row" }, name),
            cells.map((cell) => h("td", cell)),
          ),
        ),
      ),
    ),
  );
}

/** Any JSON object as nested definitions, so that a new field needs no change here. */
export function facts(object) {
  const entries = Object.entries(object).filter(([, value]) => !isEmpty(value));
  return h(
    "dl.facts",
    entries.map(([name, value]) =>
      h("div", { class: isNested(value) && "nested" }, h("dt", name), h("dd", fact(value, name))),
    ),
  );
}

function isEmpty(value) {
  return (
    value === null ||
    value === undefined ||
    (typeof value === "object" && !Object.keys(value).length)
  );
}

function isNested(value) {
  return (
    typeof value === "object" &&
    (!Array.isArray(value) || value.some((each) => each && typeof each === "object"))
  );
}

/** Several records of a few plain fields each. */
function isTabular(collection) {
  const records = Object.values(collection);
  const isPlain = (record) =>
    record?.constructor === Object &&
    Object.values(record).every((each) => each === null || typeof each !== "object");
  return records.length > 1 && records.every(isPlain) && fieldsOf(records).length <= TABLE_COLUMNS;
}

const fieldsOf = (records) => [...new Set(records.flatMap(Object.keys))];

function factTable(collection) {
  const fields = fieldsOf(Object.values(collection));
  const cells = (record) => fields.map((field) => fact(record[field], field));
  if (Array.isArray(collection)) return table(fields, collection.map(cells));
  return table(
    ["", ...fields],
    Object.entries(collection).map(([name, record]) => [name, ...cells(record)]),
  );
}

function fact(value, name) {
  if (value === null || value === undefined) return "–";
  if (typeof value === "object" && isTabular(value)) return factTable(value);
  if (Array.isArray(value)) {
    const items = value.map((each) => fact(each, name));
    return isNested(value)
      ? items.map((item) => h("div.item", item))
      : items.flatMap((item) => [", ", item]).slice(1);
  }
  if (typeof value === "object") return facts(value);
  if (typeof value !== "number") return String(value);
  const isTime = TIME_FIELD.test(name) && value > EPOCH_SECONDS[0] && value < EPOCH_SECONDS[1];
  return isTime ? time(value, exactMoment) : number(value);
}
