// What an empty console shows.

import { h } from "./dom.js";
import { token } from "./source.js";

export function welcome() {
  const url = new URL(".", location).href.replace(/\/$/, "");
  const guarded = Boolean(token.get());
  const curl = [
    `curl ${url}/v1/events`,
    guarded && `-H "Authorization: Bearer $AGENT_TOKEN"`,
    `-H 'Content-Type: application/json'`,
    `-d '{"type": "score", "agent": "support", "value": 0.9}'`,
  ];
  const python = `import trimtab

tab = trimtab.connect("${url}", agent="support"${guarded ? ", token=agent_token" : ""})

with tab.turn() as turn:
    reply = ask(question)
    turn.score(judge(reply))`;
  const example = (title, code) =>
    h("section.card", h("h2", title), h("pre", { tabindex: 0 }, code));
  return h(
    "div.prose",
    h("h1", "Waiting for the first event"),
    h("p.muted", "Send one, and its agent appears here within seconds. No config is needed."),
    example("From a terminal", curl.filter(Boolean).join(" \\\n  ")),
    example("From Python", python),
    example("From past scores, to start with a baseline", `trimtab send scores.jsonl --to ${url}`),
  );
}
