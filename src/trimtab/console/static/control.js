// What Trimtab is doing to an agent, and what that has bought.

import { h } from "./dom.js";
import { count, duration, knobRange, knobValue, number, percent, score, words } from "./format.js";
import { holdList } from "./holds.js";
import { onsetOf } from "./incident.js";
import { knobLines } from "./lines.js";
import { card, table, time } from "./parts.js";

export function controlCard(data, leading) {
  const { report, action } = data;
  const { control, group, safety, holds } = report;
  const members = Object.entries(control?.members ?? {});
  const knobs = knobRows(data, leading ? onsetOf(leading) : -Infinity);
  const compared = knobs.some((row) => row.length > 3);
  const isHeld = control?.status === "paused" && holds.length > 0;
  return card(
    "What Trimtab is doing",
    null,
    holdList(report),
    control &&
      !isHeld &&
      !(group && control.status === "watching") &&
      h("p", h("b", words(control.status)), control.reason && `: ${control.reason}`),
    group &&
      h(
        "p",
        h("b", "Weighing votes"),
        `: by ${group.fusion}, over ${count(group.rounds, "round")} so far`,
      ),
    !control && !group && h("p", h("b", "Watching"), ": nothing is being steered"),
    safety?.read_only &&
      !holds.some(({ kind }) => kind === "mode") &&
      h(
        "p",
        h("b", "Read only"),
        ` for safety, because of its ${safety.cause}`,
        safety.since && [", since ", time(safety.since)],
        ". It lifts by itself; to lift it now, override the mode.",
      ),
    action?.stop.length > 0 && h("p", h("b", "Stopping"), ` ${action.stop.length} runaway tasks`),
    knobs.length > 0 &&
      table(
        [
          action?.shadow ? "Knob (shadow)" : "Knob",
          "Range",
          ...(compared ? ["Before"] : []),
          "Now",
        ],
        knobs,
      ),
    control?.applied < 0.9 &&
      control.status === "steering" &&
      h("p.note", `Only ${percent(control.applied)} of recent turns applied the action.`),
    members.length > 0 &&
      table(
        ["Member", "Status", "Quality", "Effort"],
        members.map(([name, loop]) => [
          name,
          h("span", { title: loop.reason }, loop.status),
          score(loop.quality),
          percent(loop.effort),
        ]),
      ),
    Object.entries(control?.arms ?? {}).map(([name, arm]) => experiment(name, arm)),
  );
}

/** With nothing to steer, a report's setpoint is usually just the baseline's mean. */
export const targetName = ({ control }) =>
  control?.status === "watching" ? "expected" : "setpoint";

/** As its line is named. */
export const knobName = ({ name, member }) => (member ? `${member}: ${name}` : name);

function knobRows(data, onset) {
  const { report, action } = data;
  const before = new Map(
    knobLines(data).map(({ name, points }) => [name, points.findLast(({ x }) => x <= onset)?.y]),
  );
  const known = [...before.values()].some((value) => (value ?? null) !== null);
  return report.knobs.map((knob) => {
    const proposed = (knob.member ? action?.members[knob.member] : action)?.knobs[knob.name];
    const now = knob.value ?? proposed;
    return [
      knobName(knob),
      h("span.muted.wraps", knobRange(knob) ?? "–"),
      ...(known ? [knobValue(before.get(knobName(knob)) ?? "–")] : []),
      now === undefined ? h("span.muted", "its own") : h("b", knobValue(now)),
    ];
  });
}

function experiment(name, { share, days, effects, warning }) {
  const interval = ({ low, high }) => (low === null ? "–" : `${number(low)} to ${number(high)}`);
  return [
    h("h3", `Against arm ${name}`),
    table(
      ["Figure", "Steered", name, "Difference, 95%"],
      Object.entries(effects).map(([figure, effect]) => [
        figure,
        number(effect.steered),
        number(effect.other),
        interval(effect),
      ]),
    ),
    h(
      "p.note",
      `${percent(share)} of conversations, over ${duration(Math.round(days * 86400))}. `,
      warning && words(warning),
    ),
  ];
}
