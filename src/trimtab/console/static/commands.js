// Pause, resume, override and accept. Each is confirmed, and its outcome is read from the audit.

import { knobsOf } from "./control.js";
import { h, update } from "./dom.js";
import { knobValue } from "./format.js";
import { tokenField } from "./signin.js";
import { source, token } from "./source.js";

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
const OPERATOR = "trimtab.operator";
const NOTICE_TIME = 8000; // ms

let awaited; // the id of the last command sent, until its audit record arrives
let noticeTimer;

export function commandButtons({ report, action }) {
  const { agent, control, alerts } = report;
  const loops = [control, ...Object.values(control?.members ?? {})];
  const paused = loops.some((loop) => loop?.status === "paused");
  const knobs = knobsOf(action);
  const button = (label, form) =>
    h("button", { "data-key": label, onclick: () => confirm(agent, form()) }, `${label}…`);
  return h(
    "div.buttons",
    knobs.length > 0 && !paused && button("Pause", pause),
    (paused || (action && action.mode !== "normal")) && button("Resume", resume),
    button("Override", () => override(knobs)),
    alerts.length > 0 && button("Accept", () => accept(alerts)),
  );
}

/** Tells the operator what became of their command, once it is among these audit records. */
export function commandOutcomes(audits) {
  const audit = awaited && audits.find(({ id }) => id === awaited);
  if (!audit) return;
  awaited = undefined;
  notify(
    `${audit.applied ? "Done" : "Refused"}: ${audit.result}`,
    audit.applied ? NOTICE_TIME : 3 * NOTICE_TIME,
  );
}

function notify(text, lasting) {
  const notice = document.getElementById("notice");
  clearTimeout(noticeTimer);
  update(notice, text);
  noticeTimer = setTimeout(() => update(notice), lasting);
}

const select = (label, name, options) =>
  h(
    "label",
    label,
    h(
      "select",
      { name },
      options.map(([text, value]) => h("option", { value }, text)),
    ),
  );
const numberIn = (fields, name) => (fields.get(name) ? Number(fields.get(name)) : undefined);

function pause() {
  return {
    verb: "Pause",
    effect: "The knobs stay where they are now. Alerts carry on.",
    fields: select("For", "duration", DURATIONS),
    command: (fields) => ({ op: "pause", duration: numberIn(fields, "duration") }),
  };
}

function resume() {
  return {
    verb: "Resume",
    effect: "Every pause and override ends, and the controller carries on from the present effort.",
    command: () => ({ op: "resume" }),
  };
}

function override(knobs) {
  const members = [...new Set(knobs.map(({ member }) => member).filter(Boolean))];
  const distinct = [...new Map(knobs.map((each) => [each.knob, each])).values()];
  const effort = { name: "effort", type: "number", min: 0, max: 100, step: "any" };
  return {
    verb: "Override",
    effect: "Running agents apply this within seconds. What you leave empty stays as it is.",
    fields: [
      select("Mode", "mode", MODES),
      members.length > 0 &&
        select("Knobs of", "member", [
          ["Every member", ""],
          ...members.map((name) => [name, name]),
        ]),
      knobs.length > 0 &&
        h("div.pairs", h("label", "Effort, %", h("input", effort)), distinct.map(knobField)),
      select("For", "duration", DURATIONS),
    ],
    command(fields) {
      const given = distinct
        .map(({ knob, value }, at) => [knob, fields.get(`knob-${at}`), value])
        .filter(([, text]) => text);
      const command = {
        op: "set",
        mode: fields.get("mode") || undefined,
        member: fields.get("member") || undefined,
        effort: fields.get("effort") ? numberIn(fields, "effort") / 100 : undefined,
        knobs: given.length
          ? Object.fromEntries(given.map(([knob, text, now]) => [knob, typedLike(now, text)]))
          : undefined,
        duration: numberIn(fields, "duration"),
      };
      if (!command.mode && !command.knobs && command.effort === undefined)
        throw new Error("Choose something to override.");
      return command;
    },
  };
}

function knobField({ knob, value }, at) {
  if (typeof value === "boolean")
    return select(knob, `knob-${at}`, [
      [`now ${value}`, ""],
      ["true", "true"],
      ["false", "false"],
    ]);
  const kind = typeof value === "number" ? { type: "number", step: "any" } : {};
  return h(
    "label",
    knob,
    h("input", { name: `knob-${at}`, placeholder: `now ${knobValue(value)}`, ...kind }),
  );
}

function typedLike(present, text) {
  if (typeof present === "boolean") return text === "true";
  return typeof present === "number" ? Number(text) : text;
}

function accept(alerts) {
  const subject = ({ labels: { member, metric, judge, version } }) => ({
    member,
    metric,
    judge,
    version,
  });
  const name = (alert) =>
    [alert.name, ...Object.values(subject(alert)).filter(Boolean)].join(" · ");
  return {
    verb: "Accept",
    title: "Accept a change in",
    effect:
      "What the alert reports becomes the new normal, and it resolves. For JudgeDrift, the judge is recalibrated. For a day, trimtab accept --undo takes it back.",
    fields: select(
      "Alert",
      "alert",
      alerts.map((alert, at) => [name(alert), at]),
    ),
    command(fields) {
      const alert = alerts[fields.get("alert")];
      return { op: "accept", alert: alert.name, ...subject(alert) };
    },
  };
}

function confirm(agent, { verb, title = verb, effect, fields, command }) {
  const problem = h("div", { role: "alert" });
  const submit = h("button.primary", verb);

  async function onsubmit(event) {
    event.preventDefault();
    const given = new FormData(event.target);
    if (given.has("token")) token.set(given.get("token").trim(), false);
    localStorage.setItem(OPERATOR, given.get("by"));
    submit.disabled = true;
    try {
      const said = { by: given.get("by") || undefined, reason: given.get("reason") || undefined };
      const answer = await source.command({ agent, ...command(given), ...said });
      if (answer.applied === false) throw new Error(`Refused: ${answer.result}`);
      awaited = answer.id;
      notify("Sent. The worker is behind, so it is not yet applied.", 10 * NOTICE_TIME);
      if (answer.applied) commandOutcomes([answer]);
      dialog.close();
    } catch (error) {
      const message = error instanceof TypeError ? "Trimtab is not answering." : error.message;
      update(problem, h("p.error", message), error.wantsToken && tokenField());
    }
    submit.disabled = false;
  }

  const dialog = h(
    "dialog",
    { "aria-labelledby": "question", onclose: () => dialog.remove() },
    h(
      "form",
      { onsubmit },
      h("h2", { id: "question" }, `${title} `, h("bdi", agent), "?"),
      h("p.muted", effect),
      fields,
      h(
        "div.pairs",
        h("label", "Reason", h("input", { name: "reason", maxlength: 1024 })),
        h(
          "label",
          "Your name",
          h("input", { name: "by", maxlength: 256, value: localStorage.getItem(OPERATOR) }),
        ),
      ),
      problem,
      h(
        "div.buttons",
        h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
        submit,
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}
