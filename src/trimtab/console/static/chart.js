// A Chart.js chart as an element, in the console's colours. Setting `config` redraws it.

import { h } from "./dom.js";

export const SERIES_COLOURS = 6; // --series-0 and so on, in the styles

customElements.define(
  "chart-view",
  class extends HTMLElement {
    drawsItself = true;
    #config;
    #chart;

    set config(config) {
      this.#config = config;
      if (this.#chart && config) {
        Object.assign(this.#chart, { data: config.data, options: config.options }).update();
      }
    }

    connectedCallback() {
      this.replaceChildren(h("canvas"));
      this.#chart = new Chart(this.firstChild, this.#config);
    }

    disconnectedCallback() {
      this.#chart?.destroy();
      this.#chart = undefined;
    }
  },
);

/** One of the styles' colours, which are six hex digits. */
export function colour(name, opacity = 1) {
  const hex = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  return (
    hex +
    Math.round(opacity * 255)
      .toString(16)
      .padStart(2, "0")
  );
}

export const seriesColour = (index) => `series-${index % SERIES_COLOURS}`;

export function axis({ ticks, grid, ...others } = {}) {
  return {
    border: { display: false },
    grid: { color: colour("grid"), drawTicks: false, ...grid },
    ticks: { color: colour("muted"), padding: 6, maxRotation: 0, ...ticks },
    ...others,
  };
}

/** `description` stands in for the picture for those who cannot see it. */
export function chart(description, { type, data, options, plugins = [] }, attributes = {}) {
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Chart.defaults.font.size = 11;
  const tooltip = {
    backgroundColor: colour("text"),
    titleColor: colour("surface"),
    bodyColor: colour("surface"),
    displayColors: false,
    ...options.plugins?.tooltip,
  };
  const config = {
    type,
    data,
    plugins,
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      ...options,
      plugins: { ...options.plugins, legend: { display: false }, tooltip },
    },
  };
  return h("chart-view", {
    role: "img",
    "aria-label": description,
    "data-key": type,
    config,
    ...attributes,
  });
}

/** Entries are `{label, colour, shape}`; a shape is "line", "dashed" or "area". */
export function legend(entries) {
  return h(
    "span.legend",
    entries.map((entry) =>
      h(
        "span",
        h("i", { class: entry.shape ?? "line", style: { color: colour(entry.colour) } }),
        h("bdi", entry.label),
      ),
    ),
  );
}
