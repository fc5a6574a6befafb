// How scores stand now: against their baseline, by cause, by turn, by judge, version and member.

import { axis, chart, colour, legend, seriesColour } from "./chart.js";
import { h } from "./dom.js";
import { count, duration, number, percent, score, signed } from "./format.js";
import { card, meter, table, time } from "./parts.js";

const DISTRIBUTIONS = 3; // on show; the others are a click away

const LABEL_WIDTH = 104; // pixels; left to itself, Chart.js cuts the labels of a narrow chart

const hasMoved = (stream) => !["normal", "learning"].includes(stream.state);

export function shiftCards({ drift }) {
  const streams = drift
    .filter((each) => each.current)
    .toSorted((a, b) => hasMoved(b) - hasMoved(a));
  const others = streams.slice(DISTRIBUTIONS);
  return (
    streams.length > 0 &&
    card(
      "Scores against their baseline",
      null,
      streams.slice(0, DISTRIBUTIONS).map(distribution),
      others.length > 0 &&
        h("details", h("summary", `${others.length} more`), others.map(distribution)),
    )
  );
}

function distribution(stream) {
  const { metric, judge, member, version, baseline, current } = stream;
  const name = `${member ? `${member}: ` : ""}${metric} by ${judge}${version ? `, version ${version}` : ""}`;
  const sides = [
    baseline && {
      ...baseline,
      label: `Baseline ${score(baseline.mean)}`,
      colour: "baseline",
      width: 1,
    },
    {
      ...current,
      label: `Now ${score(current.mean)}`,
      colour: hasMoved(stream) ? "page" : "series-0",
      width: 0.5,
    },
  ].filter(Boolean);
  const steps = current.histogram.length - 1;
  const config = {
    type: "bar",
    data: {
      labels: current.histogram.map((_, bin) => bin / steps),
      datasets: sides.toReversed().map((side) => ({
        label: side.label.split(" ")[0],
        data: side.histogram.map((n) => n / side.n),
        backgroundColor: colour(side.colour),
        barPercentage: side.width,
        categoryPercentage: 0.92,
        grouped: false,
      })),
    },
    options: {
      scales: {
        x: axis({
          grid: { display: false },
          ticks: { autoSkip: false, callback: (bin) => (bin % 5 ? null : bin / steps) },
        }),
        y: axis({ ticks: { maxTicksLimit: 4, callback: percent } }),
      },
      plugins: {
        tooltip: { callbacks: { label: (item) => `${item.dataset.label}: ${percent(item.raw)}` } },
      },
    },
  };
  return h(
    "figure",
    { "data-key": name },
    h(
      "figcaption",
      h("h3", h("bdi", name)),
      legend(sides.map((side) => ({ ...side, shape: "area" }))),
    ),
    chart(`Distribution of ${name}. ${sides.map((side) => side.label).join(", ")}.`, config),
    h("p.note", maturity(stream), " ", anchors(stream)),
  );
}

function maturity({ baseline, baseline_days: days, maturity: grown, current }) {
  if (!baseline) return `Still learning a baseline, from ${count(current.n, "score")} so far.`;
  const young = grown < 1 ? ` The baseline is ${percent(grown)} mature.` : "";
  return `The last ${number(current.n)} against ${number(baseline.n)} over ${duration(days * 86400)}.${young}`;
}

function anchors({ anchors: set }) {
  if (!set) return "No anchors check this judge.";
  return `${count(set.items, "anchor")} ${set.drifting ? `have moved by ${signed(set.shift?.size)}` : "hold steady"}.`;
}

/** A shift's parts as bars from zero, each with its interval. Those that are blamed stand out. */
export function splitChart(split, cause) {
  const parts = split.judge
    ? [
        ["agent", split.agent],
        ["judge", split.judge],
        ["mix", split.mix],
      ]
    : [
        ["agent or judge", split.within],
        ["mix", split.mix],
      ];
  const blamed = cause?.split("+") ?? [];
  const bars = { grouped: false, categoryPercentage: 1 };
  const config = {
    type: "bar",
    data: {
      labels: parts.map(([name, { size }]) =>
        split.judge ? `${name}  ${signed(size)}` : [name, signed(size)],
      ),
      datasets: [
        {
          ...bars,
          label: "99% interval",
          data: parts.map(([, part]) => [part.low, part.high]),
          barThickness: 2,
          backgroundColor: colour("text"),
        },
        {
          ...bars,
          label: "Shift",
          data: parts.map(([, part]) => part.size),
          barThickness: 14,
          backgroundColor: parts.map(([name]) =>
            colour(blamed.includes(name) ? "page" : "baseline"),
          ),
        },
      ],
    },
    options: {
      indexAxis: "y",
      interaction: { mode: "index", axis: "y", intersect: false },
      scales: {
        x: axis({
          grace: "5%",
          grid: { color: ({ tick }) => colour(tick?.value ? "grid" : "muted") },
          ticks: { maxTicksLimit: 6, callback: signed },
        }),
        y: axis({
          grid: { display: false },
          ticks: { color: colour("text"), font: { size: 12, lineHeight: 1.1 }, autoSkip: false },
          afterFit: (scale) => Object.assign(scale, { width: LABEL_WIDTH }),
        }),
      },
      plugins: {
        tooltip: {
          callbacks: {
            label: ({ dataset, raw }) =>
              `${dataset.label}: ${[raw].flat().map(signed).join(" to ")}`,
          },
        },
      },
    },
  };
  const spoken = parts.map(
    ([name, part]) =>
      `${name} ${signed(part.size)}, between ${signed(part.low)} and ${signed(part.high)}`,
  );
  return chart(`The shift by cause: ${spoken.join("; ")}.`, config, { class: "split" });
}

export function depthCard({ signals }) {
  const streams = byJudge(signals?.by_turn ?? {}).filter(([, bands]) => bands.length > 1);
  if (!streams.length) return null;
  const name = ({ first, last }) =>
    last === first ? `${first}` : `${first}${last ? `–${last}` : "+"}`;
  const labels = [
    ...new Set(
      streams
        .flatMap(([, bands]) => bands)
        .toSorted((a, b) => a.first - b.first)
        .map(name),
    ),
  ];
  const lines = streams.map(([label, bands], at) => ({ label, bands, colour: seriesColour(at) }));
  const callbacks = {
    title: ([item]) => `Turn ${item.label}`,
    label: ({ dataset, raw }) => `${dataset.label}: ${score(raw.y)} over ${count(raw.n, "score")}`,
  };
  const config = {
    type: "line",
    data: {
      labels,
      datasets: lines.map((line) => ({
        label: line.label,
        data: line.bands.map((band) => ({ x: name(band), y: band.mean, n: band.n })),
        borderColor: colour(line.colour),
        backgroundColor: colour(line.colour),
        borderWidth: 1.75,
        pointRadius: 2,
      })),
    },
    options: {
      scales: {
        x: axis({ grid: { display: false } }),
        y: axis({
          suggestedMin: 0.6,
          suggestedMax: 1,
          ticks: { maxTicksLimit: 5, callback: score },
        }),
      },
      plugins: { tooltip: { callbacks } },
    },
  };
  const spoken = lines.map(
    ({ label, bands }) =>
      `${label}, ${bands.map((band) => `turn ${name(band)} ${score(band.mean)}`).join(", ")}`,
  );
  return card(
    "Quality by turn",
    null,
    legend(lines),
    chart(`Quality by turn: ${spoken.join("; ")}.`, config),
  );
}

export function membersCard({ group }) {
  const members = Object.entries(group?.members ?? {});
  return (
    members.length > 0 &&
    card(
      "Members",
      null,
      table(
        ["Member", "Weight", "Outvoted", "Usually"],
        members.map(([name, { weight, dissent, usual_dissent: usual }]) => [
          name,
          [meter(weight ?? 0), " ", h("b", score(weight))],
          percent(dissent),
          percent(usual),
        ]),
      ),
    )
  );
}

/** A table by metric and judge, as pairs of a name and a value. */
function byJudge(table, prefix = "") {
  return Object.entries(table).flatMap(([metric, judges]) =>
    Object.entries(judges).map(([judge, value]) => [`${prefix}${metric} by ${judge}`, value]),
  );
}

const streamsOf = (scores, prefix) =>
  byJudge(scores, prefix).map(([name, window]) => ({ name, ...window }));

export function judgesCard({ scores, members }) {
  const streams = [
    ...streamsOf(scores),
    ...Object.entries(members).flatMap(([name, each]) => streamsOf(each, `${name}: `)),
  ];
  return (
    streams.length > 0 &&
    card(
      "Current windows",
      null,
      table(
        ["Scores", "Mean", "p10", "n", "Span"],
        streams.map((each) => [
          each.name,
          h("b", score(each.mean)),
          score(each.p10),
          number(each.n),
          duration(Math.round(each.span)),
        ]),
      ),
    )
  );
}

export function versionsCard({ versions }) {
  const rows = Object.entries(versions).toSorted(([, a], [, b]) => b.first_seen - a.first_seen);
  return (
    rows.length > 0 &&
    card(
      "Versions",
      null,
      table(
        ["Version", "First seen", "Share", "Score"],
        rows.map(([name, version]) => [
          name,
          time(version.first_seen),
          version.replaced ? h("span.muted", "replaced") : percent(version.share),
          streamsOf(version.scores).map((each, _, all) =>
            h(
              "div",
              { title: each.name },
              all.length > 1 && h("span.muted", `${each.name.split(" by ")[0]} `),
              score(each.mean),
            ),
          ),
        ]),
      ),
    )
  );
}
