// A rollout or a fallback: where it stands, what it has measured, and Promote and Abort.

import { commandButton, select } from "./dialog.js";
import { h } from "./dom.js";
import { duration, knobList, number, percent, sentence, words } from "./format.js";
import { card, meter, table } from "./parts.js";
import { isLive } from "./source.js";

const TONES = { promoted: "good", rolled_back: "ticket", trying: "ticket", serving: "ticket" };

export function rolloutCards({ agent, rollout, fallback }) {
  return [
    fallback && fallback.state !== "standby" && fallbackCard(agent, fallback),
    rollout && rolloutCard(agent, rollout),
  ];
}

function rolloutCard(agent, rollout) {
  const { name, knobs, by, overall, values, hold, saved } = rollout;
  const lanes = [...(overall ? [["", overall]] : []), ...Object.entries(values)];
  const title = (value) => (value ? `${by} ${value}` : by && `Any other ${by}`);
  const button = (verb, states, effect) => {
    const open = lanes.filter(([, { state }]) => states.includes(state));
    const choices = open.filter(([value]) => value).map(([value]) => [title(value), value]);
    const form = () => ({
      verb,
      title: `${verb} ${name} for`,
      effect,
      fields: choices.length > 0 && select("For", "value", [["All traffic", ""], ...choices]),
      command: (fields) => ({
        op: "rollout",
        step: verb.toLowerCase(),
        name,
        value: fields.get("value") || undefined,
      }),
    });
    return open.length > 0 && commandButton(agent, verb, form);
  };
  return card(
    `Rollout ${name}`,
    [knobList(knobs), saved > 0 && ` · has saved ${number(saved)}`],
    hold &&
      !lanes.some(([, { reason }]) => reason.includes(hold)) &&
      h("p", h("b", "Held"), `: ${hold}`),
    lanes.map(([value, lane]) => [by && h("h3", h("bdi", title(value))), standing(lane, !by)]),
    isLive &&
      h(
        "div.buttons",
        button("Promote", ["ramping"], "The candidate gets all traffic now, without more proof."),
        button("Abort", ["ramping", "promoted"], "Traffic goes back to the usual setting."),
      ),
  );
}

function fallbackCard(agent, fallback) {
  const { name, knobs } = fallback;
  const abort = () => ({
    verb: "Abort",
    title: `Abort ${name} for`,
    effect: "Traffic goes back to the usual setting.",
    command: () => ({ op: "rollout", step: "abort", name }),
  });
  return card(
    `Fallback ${name}`,
    knobList(knobs),
    standing(fallback, true),
    isLive && h("div.buttons", commandButton(agent, "Abort", abort)),
  );
}

function standing({ state, share, reason, eta, measures }, open) {
  const interval = ({ low, high }) => (low === null ? "–" : `${number(low)} to ${number(high)}`);
  const rows = Object.entries(measures).map(([name, measure]) => [
    words(name),
    number(measure.difference),
    interval(measure),
    number(measure.limit),
  ]);
  return [
    h(
      "p",
      h("span.badge", { class: TONES[state] ?? "operator" }, words(state)),
      " ",
      meter(share),
      ` ${percent(share)} of traffic`,
    ),
    h(
      "p",
      sentence(reason.replace(/^./, (first) => first.toUpperCase())),
      eta > 0 && h("span.muted", ` (about ${duration(eta)} more)`),
    ),
    rows.length > 0 &&
      h(
        "details.evidence",
        { open },
        h("summary", "Against the usual setting"),
        table(["", "Difference", "Interval", "Limit"], rows),
      ),
  ];
}
