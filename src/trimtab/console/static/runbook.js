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
            steps(entry.steps),
          ),
        ),
      ),
    arrived: () => document.getElementById(alert)?.focus(),
  };
}

function steps(texts, fill) {
  return h(
    "ol.steps",
    texts.map((step) => h("li", withCode(step, fill))),
  );
}

/** Only those for its cause, with commands that are ready to paste and touch only this alert. */
export function stepsFor({ name, agent, labels, evidence, flags }) {
  if (!Object.hasOwn(runbook, name)) return null; // a rule from config
  const fill = (code) =>
    flags && code.startsWith("trimtab accept AGENT")
      ? `trimtab accept ${shellWord(agent)} ${flags}`
      : code.replace("AGENT", () => shellWord(agent));
  const known = labels.shared ? Object.keys(evidence.where ?? {}) : evidence.cause?.split("+");
  const applies = (step) => causesOf(step).some((cause) => known?.includes(cause));
  const all = runbook[name].steps;
  return steps(
    all.some(applies) ? all.filter((step) => applies(step) || !causesOf(step).length) : all,
    fill,
  );
}

/** A step for certain causes opens with "`judge` means" or with "For a model or a tool,". */
function causesOf(step) {
  const [, ...causes] =
    step.match(/^(?:Read `cause`\. )?`(\w+)` means|^For a (\w+)(?: or a (\w+))?,/) ?? [];
  return causes.filter(Boolean);
}

function withCode(text, fill = (code) => code) {
  return text.split("`").map((part, at) => (at % 2 ? h("code", fill(part)) : part));
}

function shellWord(text) {
  return /^\w[\w.-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
