// What Trimtab is doing to an agent, and what that has bought.

import { h } from "./dom.js";
import { count, duration, knobValue, number, percent, score, words } from "./format.js";
import { incidentStart } from "./incident.js";
import { card, table, time } from "./parts.js";

export function controlCard({ report, action, settings, choices }) {
  const { control, group } = report;
  const members = Object.entries(control?.members ?? {});
  const knobs = knobRows(action, settings, choices, incidentStart(report));
  const compared = knobs.some((row) => row.length > 2);
  return card(
    "What Trimtab is doing",
    null,
    control &&
      !(group && control.status === "watching") &&
      h("p", h("b", words(control.status)), control.reason && `: ${control.reason}`),
    group &&
      h(
        "p",
        h("b", "Weighing votes"),
        `: by ${group.fusion}, over ${count(group.rounds, "round")} so far`,
      ),
    !control && !group && h("p", h("b", "Watching"), ": nothing is being steered"),
    action &&
      action.mode !== "normal" &&
      h("p", h("b", words(action.mode)), action.mode_until && [" until ", time(action.mode_until)]),
    action?.stop.length > 0 && h("p", h("b", "Stopping"), ` ${action.stop.length} runaway tasks`),
    knobs.length > 0 &&
      table(
        [action.shadow ? "Knob (shadow)" : "Knob", ...(compared ? ["Before alert"] : []), "Now"],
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

/** The knobs of the agent and of its members, named as their series are. */
export function knobsOf(action) {
  const members = Object.entries(action?.members ?? {});
  return [
    ...Object.entries(action?.knobs ?? {}).map(([knob, value]) => ({ name: knob, knob, value })),
    ...members.flatMap(([member, setting]) =>
      Object.entries(setting.knobs).map(([knob, value]) => ({
        name: `${member}: ${knob}`,
        member,
        knob,
        value,
      })),
    ),
  ];
}

function knobRows(action, settings, choices, onset) {
  const before = Number.isFinite(onset) ? settings.times.findLastIndex((ts) => ts <= onset) : -1;
  const known = settings.columns.some(({ values }) => (values[before] ?? null) !== null);
  return knobsOf(action).map(({ name, value }) => {
    const now = h("b", knobValue(value));
    if (!known) return [name, now];
    const was = settings.columns.find((each) => each.kind === "knob" && each.name === name)?.values[
      before
    ];
    return [name, knobValue((Object.hasOwn(choices, name) ? choices[name][was] : was) ?? "–"), now];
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
