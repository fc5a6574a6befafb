import { h } from "./dom.js";
import { token } from "./source.js";

export function tokenField() {
  const attributes = { name: "token", type: "password", required: true, pattern: "[ -~]+" };
  return h(
    "label",
    "Operator token",
    h("input", { ...attributes, autocomplete: "current-password" }),
  );
}

export function signIn(then) {
  const refused = Boolean(token.get());
  token.forget();
  const onsubmit = (event) => {
    event.preventDefault();
    const fields = new FormData(event.target);
    token.set(fields.get("token").trim(), fields.has("remember"));
    then();
  };
  return h(
    "form.card.message",
    { onsubmit },
    h("h1", "Sign in"),
    refused &&
      h(
        "p.error",
        { role: "alert" },
        "That token was refused. An agent’s token does not open the console.",
      ),
    tokenField(),
    h(
      "label.choice",
      h("input", { type: "checkbox", name: "remember" }),
      "Remember it on this device",
    ),
    h("button.primary", "Sign in"),
  );
}

export function signOut(then) {
  const onclick = () => {
    token.forget();
    then();
  };
  return h("button.link", { onclick }, "Sign out");
}
