// The lines of the time charts. Reports give each figure as it arrived, and the engine gives its
// monitors by the events' own time: by the hour, but for the whole baseline.

const HOUR = 3600;
const LONG = 12 * HOUR; // a span in which an hour is fine enough
const FEW = 3; // points

/** The first moment that any chart can show. */
export function earliest({ figures, past, report }) {
  const live = figures.times[0] ?? report.ts;
  const stored = Math.min(...curvesOf(past, report).map(([, , [[first]]]) => first));
  return stored < live - HOUR ? stored : live;
}

/** Gives a function from a kind to its lines, each `{name, points, band, isStored}`. */
export function linesOf({ figures: { times, columns }, past, report }, [from, to]) {
  const column = (kind, name) =>
    columns
      .find((each) => each.kind === kind && each.name === name)
      ?.values.map((y, at) => ({ x: times[at], y }));
  const band = (low, high) => low?.some(({ y }) => y !== null) && high && { low, high };
  const shown = ({ points }) => points.filter(({ x, y }) => y !== null && x >= from && x <= to);

  function better(live, stored) {
    if (!live || !stored) return live ?? stored;
    const reachesBack = Math.max(from, stored.points[0].x) < times[0] - HOUR;
    const fillsIn = shown(live).length < FEW && shown(stored).length >= FEW;
    return (to - from > LONG && shown(stored).length >= FEW) || reachesBack || fillsIn
      ? stored
      : live;
  }

  return (kind) => {
    const live = columns
      .filter((each) => each.kind === kind)
      .map(({ name }) => ({
        name,
        points: column(kind, name),
        band: band(column(`${kind} low`, name), column(`${kind} high`, name)),
      }));
    const stored = curvesOf(past, report)
      .filter(([each]) => each === kind)
      .map(([, name, rows]) => {
        const part = (at) => rows.map((row) => ({ x: row[0], y: row[at] ?? null }));
        return { name, points: part(1), band: band(part(2), part(3)), isStored: true };
      });
    const named = (lines, name) => lines.find((line) => line.name === name);
    const names = new Set([...live, ...stored].map(({ name }) => name));
    return [...names].map((name) => better(named(live, name), named(stored, name)));
  };
}

function curvesOf({ curves }, { signals }) {
  const hours = signals?.traffic?.hours;
  if (!hours?.counts.some(Boolean)) return curves;
  const rows = hours.counts.map((count, at) => [
    hours.start + (at + 0.5) * HOUR,
    count,
    hours.low[at],
    hours.high[at],
  ]);
  return [...curves, ["traffic", "", rows]];
}

/** Since when every change of a knob is known. */
const wholeSince = ({ cuts, began }) => cuts.steering ?? began ?? -Infinity;

/** Each knob's value from change to change, by its name. */
export function knobLines({ past, report }) {
  const changes = past.changes.filter(({ ts }) => ts >= wholeSince(past));
  const names = new Set(changes.flatMap(({ knobs }) => Object.keys(knobs)));
  return [...names].map((name) => {
    const points = changes
      .map(({ ts, knobs }) => ({ x: ts, y: Object.hasOwn(knobs, name) ? knobs[name] : null }))
      .filter(({ y }, at, all) => y !== all[at - 1]?.y)
      .flatMap((point, at, all) =>
        point.y === null && at ? [{ ...all[at - 1], x: point.x }, point] : point,
      );
    const last = points.at(-1);
    return { name, points: [...points, { ...last, x: Math.max(report.ts, last.x) }] };
  });
}
