import { h } from "./dom.js";
import { severityBadge } from "./parts.js";
import { runbook } from "./source.js";

export function runbookPage({ alert }) {
  return {
    title: "Runbook",
    load: async () => ({}),
    draw: () =>
      h(
        "div.prose",
        h("h1", "Runbook"),
        h(
          "p.muted",
          "What each alert means, and what to do about it. Config can change a severity.",
        ),
        h(
          "p.muted",
          withCode(
            "To silence one, follow the Silence link in its notification, or run " +
              '`amtool silence add alertname=NAME agent=AGENT --duration=2h --comment="known" ' +
              "--alertmanager.url=URL`.",
          ),
        ),
        alert &&
          !Object.hasOwn(runbook, alert) &&
          h("p.banner", `“${alert}” is not built in. Look for it under rules in the config.`),
        Object.entries(runbook).map(([name, entry]) =>
          h(
            "section.card",
            { id: name, tabindex: -1, class: name === alert && "chosen" },
            h("h2", name, " ", severityBadge(entry.severity)),
            h("p", withCode(entry.meaning)),
            steps(name),
          ),
        ),
      ),
    arrived: () => document.getElementById(alert)?.focus(),
  };
}

/** With an agent, the commands name it, ready to paste. With a cause, other causes are left out. */
export function steps(alert, agent, cause) {
  if (!Object.hasOwn(runbook, alert)) return null; // a rule from config
  const named = (step) =>
    withCode(step, (code) => (agent ? code.replace("AGENT", () => shellWord(agent)) : code));
  const all = runbook[alert].steps;
  const applies = (step) => cause?.split("+").includes(causeOf(step));
  const shown = all.some(applies) ? all.filter((step) => applies(step) || !causeOf(step)) : all;
  return h(
    "ol.steps",
    shown.map((step) => h("li", named(step))),
  );
}

const causeOf = (step) => step.match(/^(?:Read `cause`\. )?`(\w+)` means/)?.[1];

function withCode(text, fill = (code) => code) {
  return text.split("`").map((part, at) => (at % 2 ? h("code", fill(part)) : part));
}

function shellWord(text) {
  return /^\w[\w.-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
