// What operators have fixed by hand: who, why, until when, and the way to end it.

import { commandButton } from "./dialog.js";
import { h } from "./dom.js";
import { knobValue, percent, words } from "./format.js";
import { time } from "./parts.js";
import { isLive } from "./source.js";

function what({ kind, knob, value, member, exempt }) {
  const held = {
    pause: () => "Paused",
    effort: () => `Effort set to ${percent(value)}`,
    knob: () => `${knob} set to ${knobValue(value)}`,
    mode: () => `Mode set to ${words(value).toLowerCase()}`,
  }[kind]();
  if (member) return `${held} for ${member}`;
  return exempt.length ? `${held}, except for ${exempt.join(", ")}` : held;
}

export function holdList({ agent, holds }) {
  const item = (hold) =>
    h(
      "li",
      { "data-key": `${what(hold)} ${hold.since}` },
      h(
        "div",
        h("b", what(hold)),
        ` by ${hold.by ?? "an operator"}, `,
        hold.until ? ["until ", time(hold.until)] : "until resumed",
        h(
          "p.note",
          hold.since && ["Since ", time(hold.since), ". "],
          hold.overrides && `Safety asks for ${words(hold.overrides).toLowerCase()}. `,
          hold.hidden && "A later hold counts for now. ",
          hold.reason && h("q", hold.reason),
        ),
      ),
      isLive && commandButton(agent, "Resume", () => resume(holds, hold.member)),
    );
  return holds.length > 0 && h("ul.holds", { "aria-label": "Holds" }, holds.map(item));
}

/** A `resume` ends all the holds of the agent or of one member, so the form lists them. */
export function resume(holds, member = null) {
  const reaches = (hold) =>
    member === null ||
    hold.member === member ||
    (hold.member === null && hold.kind !== "mode" && !hold.exempt.includes(member));
  return {
    verb: "Resume",
    effect: `This ends${member ? `, for ${member}` : ""}:`,
    fields: h(
      "ul.steps",
      holds.filter(reaches).map((hold) => h("li", `${what(hold)} by ${hold.by ?? "an operator"}`)),
    ),
    command: () => ({ op: "resume", member: member ?? undefined }),
  };
}
