// Sending a command, and following it until its outcome is known, even across a reload.
// A command that got no answer may still apply. It keeps its id, so a repeat counts once.

import { h, update } from "./dom.js";
import { source } from "./source.js";

const STORED = "trimtab.unanswered";
const LOOK_EVERY = 3000; // ms
const DONE_TIME = 8000; // ms for which a prompt success is shown

const unanswered = new Map(JSON.parse(sessionStorage.getItem(STORED))); // by id
const outcomes = new Map(); // by id, until they are dismissed
const waiters = new Map(); // by id: those of dialogs that are still open

const essence = ({ id, by, reason, ...rest }) => JSON.stringify(rest);
const newId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(16)).join("");

/** Gives the audit record, however late. Throws only if the command surely will not apply. */
export function send(verb, given, { onSilence, signal }) {
  const earlier = [...unanswered.values()].find((each) => essence(each.command) === essence(given));
  const command = earlier?.command ?? { ...given, id: newId() };
  unanswered.set(command.id, { verb, command });
  return new Promise((resolve, reject) => {
    waiters.set(command.id, { resolve, reject });
    signal.addEventListener("abort", () => {
      waiters.delete(command.id);
      show();
    });
    show();
    post(command, Boolean(earlier)).then(onSilence);
  });
}

/** Gives the error's message, if one came that leaves the outcome open. */
async function post(command, isRepeat) {
  try {
    const answer = await source.command(command);
    if ("applied" in answer) settle(answer);
  } catch (error) {
    // Only the service's own refusal is final. A proxy's error, or none, says nothing.
    if (!error.status) return;
    if (error.status >= 500 || error.status === 408) return error.message;
    waiters.get(command.id)?.reject(error);
    if (!isRepeat) settle({ id: command.id, applied: false, result: error.message });
  }
}

function settle(audit) {
  const { id, applied } = audit;
  const [sent, waiter] = [unanswered.get(id), waiters.get(id)];
  if (!sent) return;
  unanswered.delete(id);
  waiters.delete(id);
  waiter?.resolve(audit);
  if (applied || !waiter) outcomes.set(id, { ...sent, audit });
  if (applied && waiter) setTimeout(() => dismiss(id), DONE_TIME);
  show();
}

function dismiss(id) {
  unanswered.delete(id);
  outcomes.delete(id);
  show();
}

function show() {
  sessionStorage.setItem(STORED, JSON.stringify([...unanswered]));
  const button = (label, onclick) => h("button.link", { onclick }, label);
  const notice = (id, { verb, command }, text, ...buttons) =>
    h(
      "p",
      { "data-key": id },
      h("span", h("b", `${verb} `, h("bdi", command.agent)), ". ", text),
      buttons,
      button("Dismiss", () => dismiss(id)),
    );
  update(
    document.getElementById("notice"),
    [...unanswered]
      .filter(([id]) => !waiters.has(id))
      .map(([id, sent]) =>
        notice(
          id,
          sent,
          "No answer yet, so it may still apply.",
          button("Send again", () => post(sent.command, true)),
        ),
      ),
    [...outcomes].map(([id, { audit, ...sent }]) =>
      notice(id, sent, `${audit.applied ? "Done" : "Refused"}: ${audit.result}`),
    ),
  );
}

async function follow() {
  if (unanswered.size) {
    const audits = await source.audits().catch(() => []); // the page says if nothing answers
    audits.forEach(settle);
  }
  setTimeout(follow, LOOK_EVERY);
}

show();
follow();
