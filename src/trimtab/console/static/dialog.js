// The dialog in which a command is filled in, confirmed and awaited.

import { h, update } from "./dom.js";
import { send } from "./sending.js";
import { tokenField } from "./signin.js";
import { token } from "./source.js";

const OPERATOR = "trimtab.operator";
const SLOW = 3000; // ms, after which the operator is told what silence means
const SILENCE =
  "Trimtab has not answered yet, and the command may still apply. You can close this: the " +
  "outcome will be shown. Sending it again is safe, since it counts only once.";

export const select = (label, name, options) =>
  h(
    "label",
    label,
    h(
      "select",
      { name },
      options.map(([text, value]) => h("option", { value }, text)),
    ),
  );

/** `form` gives `{verb, title, effect, fields, command}`; `command` reads the filled-in fields. */
export const commandButton = (agent, label, form) =>
  h("button", { "data-key": label, onclick: () => confirm(agent, form()) }, `${label}…`);

function confirm(agent, { verb, title = verb, effect, fields, command }) {
  const [problem, progress] = [h("div", { role: "alert" }), h("p.muted", { role: "status" })];
  const submit = h("button.primary", verb);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const closing = new AbortController();
  let [isSending, attempt] = [false, null];

  function tell(text, verbNow, sending) {
    isSending = sending;
    update(progress, text);
    update(submit, verbNow);
    update(cancel, text ? "Close" : "Cancel");
    submit.ariaDisabled = sending; // `disabled` would drop the focus
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (isSending) return;
    const given = new FormData(event.target);
    if (given.has("token")) token.set(given.get("token").trim(), false);
    localStorage.setItem(OPERATOR, given.get("by"));
    const said = { by: given.get("by") || undefined, reason: given.get("reason") || undefined };
    attempt = event;
    const onSilence = (why) =>
      attempt === event && tell([SILENCE, why && ` (${why})`], "Send again", false);
    setTimeout(onSilence, SLOW);
    update(problem);
    tell("Sending…", verb, true);
    try {
      const whole = { agent, ...command(given), ...said };
      const audit = await send(verb, whole, { onSilence, signal: closing.signal });
      if (!audit.applied) throw new Error(`Refused: ${audit.result}`);
      dialog.close();
    } catch (error) {
      update(problem, h("p.error", error.message), error.wantsToken && tokenField());
    }
    attempt = null;
    tell(null, verb, false);
  }

  function onclose() {
    closing.abort();
    dialog.remove();
    // The button that opened this may have gone meanwhile.
    if (document.activeElement === document.body)
      document.querySelector("main .buttons button")?.focus({ preventScroll: true });
  }

  const dialog = h(
    "dialog",
    { "aria-labelledby": "question", onclose },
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
      progress,
      problem,
      h("div.buttons", cancel, submit),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}
