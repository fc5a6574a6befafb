// Figures and times as people read them. Times are epoch seconds, shown in the reader's zone.

const NONE = "–";
const RESIDUE = 1e-12; // what is left of a zero after some arithmetic
const LATEST_MENTION = 60 * 86400; // seconds ahead; a later date is last year's
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
];
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const DAY = { day: "numeric", month: "short" };

const formatter = (options) => {
  const format = new Intl.DateTimeFormat("en-GB", options);
  return (ts) => format.format(ts * 1000);
};
const unlessAbsent = (format) => (value) =>
  value === null || value === undefined ? NONE : format(value);
const minus = (text) => text.replace("-", "−");

export const day = formatter(DAY);
export const clock = formatter(CLOCK);
export const clockWithSeconds = formatter({ ...CLOCK, second: "2-digit" });
export const moment = formatter({ ...DAY, ...CLOCK });
export const exactMoment = formatter({ ...DAY, ...CLOCK, second: "2-digit" });
export const zonedMoment = formatter({ ...DAY, ...CLOCK, timeZoneName: "short" });
export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export const score = unlessAbsent((value) => minus((Math.round(value * 100) / 100 + 0).toFixed(2)));
export const signed = unlessAbsent((value) => (value >= 0.005 ? "+" : "") + score(value));
export const percent = unlessAbsent((value) => {
  const digits = value > 0 && value < 0.1 ? 1 : 0;
  return `${Number((value * 100).toFixed(digits))}%`;
});
export const number = unlessAbsent((value) => {
  const precision =
    Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return minus((Math.abs(value) < RESIDUE ? 0 : value).toLocaleString("en", precision));
});

export const duration = unlessAbsent((seconds) => {
  for (const [unit, size] of UNITS) {
    if (seconds >= 2 * size) return `${Math.round(seconds / size)} ${unit}`;
  }
  if (seconds > 0 && seconds < 0.001) return `${number(seconds * 1e6)} µs`;
  if (seconds > 0 && seconds < 1) return `${number(seconds * 1000)} ms`;
  return `${number(seconds)} s`;
});

/** The engine's sentences give times in UTC. This puts them in the reader's zone, like the rest. */
export function sentence(text, near = Date.now() / 1000) {
  return text.replace(/\b(\d\d [A-Z][a-z]{2}) (\d\d:\d\d) UTC\b/g, (whole, date, time) => {
    const year = new Date(near * 1000).getUTCFullYear();
    const ts = [year + 1, year, year - 1]
      .map((each) => Date.parse(`${date} ${each} ${time} UTC`) / 1000)
      .find((each) => each < near + LATEST_MENTION);
    return ts ? zonedMoment(ts) : whole;
  });
}

export function ago(ts, now) {
  return now - ts < 10 ? "just now" : `${duration(Math.round(now - ts))} ago`;
}

export function count(n, noun) {
  return `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/** A field's name or an enum's value: `read_only` becomes "Read only". */
export function words(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}

export function knobValue(value) {
  return typeof value === "number" ? number(value) : String(value);
}

/** What the config allows, or nothing for a knob that is not in it. */
export function knobRange({ from, to, values }) {
  if (values) return values.map(knobValue).join(", ");
  return from === undefined ? undefined : `${knobValue(from)} to ${knobValue(to)}`;
}

export function knobList(knobs = {}) {
  return Object.entries(knobs)
    .map(([name, value]) => `${name} ${knobValue(value)}`)
    .join(", ");
}
