// Shows the page that the address names, and keeps it fresh.

import { agentPage } from "./agent.js";
import { h, update } from "./dom.js";
import { fleetPage } from "./fleet.js";
import { clockWithSeconds, moment } from "./format.js";
import { currentRoute } from "./links.js";
import { runbookPage } from "./runbook.js";
import { enterStep, leaveStep } from "./scroll.js";
import { sourcesPage } from "./shared.js";
import { signIn, signOut } from "./signin.js";
import { isLive, source, title, token } from "./source.js";
import { tracePage } from "./trace.js";

const REFRESH = 3000; // ms; reports come no more often
// Each gives `{title, load, draw}`. A page that `follows` is loaded again and again, with a `rest`
// of so many times the load if that is dear. `arrived` gives the element that the address is about.
const PAGES = {
  fleet: fleetPage,
  agent: agentPage,
  trace: tracePage,
  sources: sourcesPage,
  runbook: runbookPage,
};

const [main, context, connection] = ["main", "context", "connection"].map((id) =>
  document.getElementById(id),
);
let visit; // the page on show, with its latest data and its timer

/** The address has changed: to another page, or to another view of this one. */
function navigate() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (visit.address !== JSON.stringify(currentRoute())) return open();
  leaveStep();
  arrive();
}

function open() {
  clearTimeout(visit?.timer);
  leaveStep();
  const route = currentRoute();
  const page = PAGES[route.page](route, draw);
  if (visit) main.focus({ preventScroll: true });
  visit = { page, address: JSON.stringify(route) };
  document.title = `${page.title} · Trimtab`;
  main.replaceChildren();
  update(main, h("p.loading", "Loading…"));
  scrollTo(0, 0);
  refresh(visit);
}

function arrive() {
  if (!visit.data) return;
  draw();
  const subject = visit.page.arrived?.();
  if (!enterStep()) subject?.scrollIntoView({ block: "nearest" });
}

async function refresh(mine) {
  const began = performance.now();
  const outcome = await mine.page.load().then(
    (data) => ({ data }),
    (error) => ({ error }),
  );
  if (mine !== visit) return;
  if (outcome.error?.wantsToken) {
    mine.data = null;
    update(connection);
    update(main, signIn(open));
    main.querySelector("input").focus();
    return;
  }
  const rest = (mine.page.rest ?? 0) * (performance.now() - began);
  if (isLive && outcome.error) schedule(mine, REFRESH);
  else if (isLive && mine.page.follows) schedule(mine, Math.max(REFRESH, rest));
  if (outcome.error) return fail(outcome.error);
  const first = !mine.data;
  Object.assign(mine, { data: outcome.data, loaded: source.now() });
  update(connection);
  if (first) arrive();
  else draw();
}

function schedule(mine, wait) {
  // A hidden tab gets no frames, so it asks for nothing until it is looked at again.
  mine.timer = setTimeout(() => requestAnimationFrame(() => mine === visit && refresh(mine)), wait);
}

function draw() {
  if (!visit.data) return;
  update(main, visit.page.draw(visit.data));
  if (isLive)
    update(context, visit.data.env && h("span", visit.data.env), token.get() && signOut(open));
  else update(context, h("span", `${title} · as of ${moment(source.now())}`));
}

function fail(error) {
  const cause = error.status ? error.message : "Trimtab is not answering.";
  if (visit.data) {
    update(connection, `${cause} This is how things stood at ${clockWithSeconds(visit.loaded)}.`);
  } else {
    update(
      main,
      h("section.message", h("h1", cause), h("p", h("a", { href: "#/" }, "See the fleet"))),
    );
  }
}

document.getElementById("sources").hidden = !isLive;
addEventListener("hashchange", navigate);
addEventListener("choice", () => {
  draw();
  visit.page.arrived?.();
  enterStep({ stay: true });
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
open();
