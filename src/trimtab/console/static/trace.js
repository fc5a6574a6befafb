// One task's events in order, as a waterfall.

import { h } from "./dom.js";
import { count, duration, exactMoment, knobList, number, words } from "./format.js";
import { agentLink } from "./links.js";
import { time } from "./parts.js";
import { source } from "./source.js";

export function tracePage({ agent, id }) {
  const draw = ({ timeline: { steps, left_out: leftOut } }) => [
    h(
      "div.heading",
      h(
        "div",
        h("p", h("a", { href: agentLink(agent) }, "← ", h("bdi", agent))),
        h("h1", steps.some(({ event }) => event.round === id) ? "Round " : "Trace ", h("bdi", id)),
        steps.length > 0 &&
          h(
            "p.muted",
            count(steps.length, "event"),
            " from ",
            time(Math.min(...steps.map(startOf)), exactMoment),
            about(steps),
          ),
      ),
    ),
    steps.length
      ? waterfall(steps)
      : h("p.card", "The retained log has no event of this trace for this agent."),
    leftOut > 0 && h("p.note", `${number(leftOut)} later events are left out.`),
  ];
  // A score may come late. Finding a trace reads the log, so a worker is given time between reads.
  const load = () => source.trace(agent, id);
  return { title: `Trace ${id}`, follows: true, rest: 20, load, draw };
}

function about(steps) {
  return ["version", "segment", "conversation"].map((field) => {
    const values = [...new Set(steps.map(({ event }) => event[field]).filter(Boolean))];
    return values.length > 0 && ` · ${field} ${values.join(", ")}`;
  });
}

const startOf = ({ ts, event }) => ts - (event.latency ?? 0);

const setting = ({ knobs, why_no_knobs: why }) =>
  knobs ? `Knobs: ${knobList(knobs)}` : `No knobs to show: ${why}.`;

function waterfall(given) {
  const steps = given.toSorted((a, b) => startOf(a) - startOf(b));
  const start = startOf(steps[0]);
  // A score may come hours later, and must not squeeze the work itself into a sliver.
  const timed = steps.filter(({ event }) => event.latency);
  const length = Math.max(...(timed.length ? timed : steps).map(({ ts }) => ts)) - start || 1;
  const across = (seconds) => `${Math.min(seconds / length, 1) * 100}%`;
  return h(
    "div.card.flush",
    h(
      "table.waterfall",
      h(
        "thead",
        h(
          "tr",
          ["Start", "Event", "Detail", `0 to ${duration(length)}`].map((name) =>
            h("th", { scope: "col" }, name),
          ),
        ),
      ),
      h(
        "tbody",
        steps.map((step, at) => {
          const { event, summary, marks, mode } = step;
          const changed = !at || setting(step) !== setting(steps[at - 1]);
          const bar = { left: across(startOf(step) - start), width: across(event.latency ?? 0) };
          return h(
            "tr",
            { class: marks.length > 0 && "page" },
            h("td.muted.offset", `+${duration(Number((startOf(step) - start).toFixed(3)))}`),
            h(
              "th",
              { scope: "row" },
              words(event.type),
              event.member && h("bdi.muted", ` ${event.member}`),
            ),
            h(
              "td.detail",
              h("code", summary),
              marks.map((mark) => h("span.badge.page", mark)),
              mode !== "normal" && h("span.badge.ticket", words(mode)),
              changed && h("div.muted", setting(step)),
            ),
            h(
              "td.lane",
              { "aria-hidden": "true" },
              h("div", h("span", { class: event.type, style: bar })),
            ),
          );
        }),
      ),
    ),
  );
}
