// Shows the page that the address names, and keeps it fresh.

import { agentPage } from "./agent.js";
import { h, update } from "./dom.js";
import { fleetPage } from "./fleet.js";
import { clockWithSeconds, moment } from "./format.js";
import { currentRoute } from "./links.js";
import { runbookPage } from "./runbook.js";
import { signIn, signOut } from "./signin.js";
import { isLive, source, title, token } from "./source.js";
import { tracePage } from "./trace.js";

const REFRESH = 3000; // ms; reports come no more often
const PAGES = { fleet: fleetPage, agent: agentPage, trace: tracePage, runbook: runbookPage };

const [main, context, connection] = ["main", "context", "connection"].map((id) =>
  document.getElementById(id),
);
let visit; // the page on show, with its latest data and its timer

function open() {
  clearTimeout(visit?.timer);
  const route = currentRoute();
  const page = PAGES[route.page](route, draw);
  if (visit) main.focus({ preventScroll: true });
  visit = { page };
  document.title = `${page.title} · Trimtab`;
  main.replaceChildren();
  update(main, h("p.loading", "Loading…"));
  scrollTo(0, 0);
  refresh(visit);
}

async function refresh(mine) {
  const outcome = await mine.page.load().then(
    (data) => ({ data }),
    (error) => ({ error }),
  );
  if (mine !== visit) return;
  if (outcome.error?.wantsToken) {
    update(connection);
    update(main, signIn(open));
    main.querySelector("input").focus();
    return;
  }
  if (isLive && (mine.page.follows || outcome.error)) schedule(mine);
  if (outcome.error) return fail(outcome.error);
  const first = !mine.data;
  Object.assign(mine, { data: outcome.data, loaded: source.now() });
  update(connection);
  draw();
  if (first) mine.page.shown?.();
}

function schedule(mine) {
  // A hidden tab gets no frames, so it asks for nothing until it is looked at again.
  mine.timer = setTimeout(() => requestAnimationFrame(() => refresh(mine)), REFRESH);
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

addEventListener("hashchange", open);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
open();
