// The commands that the report says can work now, and the form of each.

import { commandButton, select } from "./dialog.js";
import { h } from "./dom.js";
import { knobRange, knobValue } from "./format.js";
import { grouped } from "./grouped.js";
import { resume } from "./holds.js";
import { subjectOf } from "./incident.js";

const DURATIONS = [
  ["1 hour", 3600],
  ["15 minutes", 900],
  ["4 hours", 14400],
  ["1 day", 86400],
  ["Until resumed", ""],
];
const MODES = [
  ["Leave as it is", ""],
  ["Normal", "normal"],
  ["Read only: block tools that write", "read_only"],
  ["Halted: block every tool", "halted"],
];

export function commandButtons({ report, action }) {
  const { agent, holds, knobs, acceptable, accepted } = report;
  const isPaused = holds.some(
    ({ kind, member, exempt }) => kind === "pause" && !member && !exempt.length,
  );
  const canPause = !isPaused && (knobs.some(knobRange) || Boolean(action?.rollout));
  const button = (label, form) => commandButton(agent, label, form);
  return h(
    "div.buttons",
    holds.length > 0 && button("Resume", () => resume(holds)),
    canPause && button("Pause", () => pause(knobs)),
    button("Override", () => override(knobs)),
    acceptable.length > 0 && button("Accept", () => accept(report)),
    accepted.length > 0 && button("Undo accept", () => undo(accepted.at(-1))),
  );
}

const numberIn = (fields, name) => (fields.get(name) ? Number(fields.get(name)) : undefined);

function memberField(label, knobs) {
  const members = [...new Set(knobs.map(({ member }) => member).filter(Boolean))];
  const options = [["Every member", ""], ...members.map((name) => [name, name])];
  return members.length > 0 && select(label, "member", options);
}

function pause(knobs) {
  return {
    verb: "Pause",
    effect: "The knobs stay where they are now, and no rollout grows. Alerts carry on.",
    fields: [memberField("Knobs of", knobs), select("For", "duration", DURATIONS)],
    command: (fields) => ({
      op: "pause",
      member: fields.get("member") || undefined,
      duration: numberIn(fields, "duration"),
    }),
  };
}

function override(knobs) {
  const inputs = [...grouped(knobs, ({ name }) => name).values()].map(knobInput);
  const effort = { name: "effort", type: "number", min: 0, max: 100, step: "any" };
  return {
    verb: "Override",
    effect: "Running agents apply this within seconds. What you leave empty stays as it is.",
    fields: [
      select("Mode", "mode", MODES),
      memberField("Knobs of", knobs),
      h(
        "div.pairs",
        knobs.some(knobRange) && h("label", "Effort, 0 to 100%", h("input", effort)),
        inputs.map(({ field }) => field),
      ),
      select("For", "duration", DURATIONS),
    ],
    command(fields) {
      const given = inputs.filter(({ key }) => fields.get(key));
      const command = {
        op: "set",
        mode: fields.get("mode") || undefined,
        member: fields.get("member") || undefined,
        effort: fields.get("effort") ? numberIn(fields, "effort") / 100 : undefined,
        knobs: given.length
          ? Object.fromEntries(given.map(({ name, key, read }) => [name, read(fields.get(key))]))
          : undefined,
        duration: numberIn(fields, "duration"),
      };
      if (!command.mode && !command.knobs && command.effort === undefined)
        throw new Error("Choose something to override.");
      return command;
    },
  };
}

/** One field for the knobs of one name, which several members may have. */
function knobInput(namesakes, at) {
  const [{ name, type, from }, key] = [namesakes[0], `knob-${at}`];
  const distinct = (read) => [...new Set(namesakes.flatMap((knob) => read(knob) ?? []))];
  const now = distinct(({ value }) => value).map(knobValue);
  const placeholder = now.length ? `now ${now.join(" or ")}` : "the agent’s own";
  const values = type === "boolean" ? [true, false] : distinct((knob) => knob.values);
  if (values.length) {
    const options = [[placeholder, ""], ...values.map((value, n) => [knobValue(value), n])];
    return { name, key, field: select(name, key, options), read: (n) => values[n] };
  }
  const isNumber = from !== undefined || type === "number";
  const label = [name, distinct(knobRange).join(" or ")].filter(Boolean).join(", ");
  const input = { name: key, placeholder, ...(isNumber && { type: "number", step: "any" }) };
  return {
    name,
    key,
    field: h("label", label, h("input", input)),
    read: isNumber ? Number : String,
  };
}

function accept({ acceptable, alerts }) {
  const name = ({ alert: id, command }) => {
    const alert = alerts.find((each) => each.id === id);
    return [command.alert, alert && subjectOf(alert)].filter(Boolean).join(": ");
  };
  return {
    verb: "Accept",
    title: "Accept a change in",
    effect:
      "What the alert reports becomes the new normal, and it resolves. For JudgeDrift, the " +
      "judge is recalibrated. You can undo this for a day.",
    fields: select(
      "Alert",
      "alert",
      acceptable.map((offer, at) => [name(offer), at]),
    ),
    command: (fields) => acceptable[fields.get("alert")].command,
  };
}

function undo({ command: { id, ts, by, reason, ...selectors }, result }) {
  return {
    verb: "Undo",
    title: "Undo the last accept of",
    effect: `This takes back: ${result}.`,
    command: () => ({ ...selectors, op: "undo" }),
  };
}
