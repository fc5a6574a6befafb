// What an empty console shows.

import { h } from "./dom.js";
import { ago } from "./format.js";
import { source, token } from "./source.js";

export function welcome(reject) {
  const url = new URL(".", location).href.replace(/\/$/, "");
  const guarded = Boolean(token.get());
  const curl = [
    `curl ${url}/v1/events`,
    guarded && `-H "Authorization: Bearer $TRIMTAB_AGENT_TOKEN"`,
    `-H 'Content-Type: application/json'`,
    `-d '{"type": "score", "agent": "support", "value": 0.9}'`,
  ];
  const python = `import trimtab

tab = trimtab.connect("${url}", agent="support")

with tab.turn() as turn:
    turn.score(0.9)  # your judge's score of this turn's reply`;
  const example = (title, code) =>
    h("section.card", h("h2", title), h("pre", { tabindex: 0 }, code));
  return h(
    "div.prose",
    h("h1", reject ? "Events are arriving, but none has counted" : "Waiting for the first event"),
    reject &&
      h(
        "section.card.incident.ticket",
        h("h2", `The latest was rejected ${ago(reject.ts, source.now())}`),
        h("p", reject.reason),
        h("pre", { tabindex: 0 }, reject.input),
      ),
    h(
      "p.muted",
      "Send one, and its agent appears here within seconds. No config is needed. ",
      guarded && "Each of these takes the agents’ token from TRIMTAB_AGENT_TOKEN.",
    ),
    example("From a terminal", curl.filter(Boolean).join(" \\\n  ")),
    example("From Python", python),
    example(
      "From a file with a time and a score in each row, to start with a baseline",
      `trimtab send scores.csv --agent support --to ${url}`,
    ),
  );
}
