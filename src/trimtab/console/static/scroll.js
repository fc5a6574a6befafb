// How far down the reader was at each step of the browser's history. The browser cannot restore
// that itself, because a page is still empty when it tries.

history.scrollRestoration = "manual";

let step; // whose position is being followed; none while its page loads

const stored = (name) => `trimtab.scroll.${name}`;
const remember = () => step && sessionStorage.setItem(stored(step), scrollY);
addEventListener("scroll", remember, { passive: true });

export function leaveStep() {
  step = undefined;
}

/** Call it once the page is drawn. False if the reader has not been at this step before. */
export function enterStep({ stay = false } = {}) {
  if (!history.state?.step) history.replaceState({ step: Math.random().toString(36) }, "");
  step = history.state.step;
  const position = sessionStorage.getItem(stored(step));
  if (position === null || stay) remember();
  else scrollTo(0, Number(position));
  return position !== null;
}
