// Lines over time, drawn by uPlot.

import * as format from "../lib/format.js";
import { colour, theme } from "../lib/theme.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";

/**
 * @typedef {object} Line
 * @property {string} label
 * @property {string} colour The name of one in the style sheet.
 * @property {(number | null)[]} values Null leaves a gap.
 * @property {boolean} [isApart] Whether it has a scale of its own, on the right.
 */

export class Chart {
  element = document.createElement("div");
  /** @type {uPlot | undefined} */
  #plot;
  /** @type {{ times: number[], lines: Line[] }} */
  #data = { times: [], lines: [] };
  #options;

  /** @param {{ label: string, format: (value: number) => string, most?: number, signal: AbortSignal }} options */
  constructor(options) {
    this.#options = options;
    Object.assign(this.element, { className: "chart", role: "img", ariaLabel: options.label });
    const resizes = new ResizeObserver(() => this.#build());
    resizes.observe(this.element);
    theme.addEventListener("change", () => this.#build(), { signal: options.signal });
    options.signal.addEventListener("abort", () => {
      resizes.disconnect();
      this.#plot?.destroy();
    });
  }

  /** @param {number[]} times In seconds since 1970. @param {Line[]} lines */
  show(times, lines) {
    const labels = (/** @type {Line[]} */ some) => some.map((line) => line.label).join();
    const isSameShape = labels(lines) === labels(this.#data.lines);
    this.#data = { times, lines };
    if (isSameShape && this.#plot) this.#plot.setData(this.#columns());
    else this.#build();
  }

  /** @returns {uPlot.AlignedData} */
  #columns() {
    return [this.#data.times, ...this.#data.lines.map((line) => line.values)];
  }

  #build() {
    this.#plot?.destroy();
    this.#plot = undefined;
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!width || !this.#data.lines.length) return;

    const { fontSize, fontFamily } = getComputedStyle(this.element);
    const em = parseFloat(fontSize);
    const axis = {
      stroke: colour("muted"),
      font: `${Math.round(0.85 * em)}px ${fontFamily}`,
      ticks: { show: false },
    };
    /** @type {uPlot.Axis} */
    const figures = {
      ...axis,
      size: 3.6 * em,
      space: 2.6 * em,
      values: (_, all) => all.map(this.#options.format),
    };
    /** @type {uPlot.Scale} */
    const scale = { range: (_, __, most) => [0, this.#options.most ?? roundedUp(most)] };
    const quarters = (/** @type {number} */ most) => [0, 1, 2, 3, 4].map((step) => (step * most) / 4);
    figures.splits = (_, __, ___, most) => quarters(most);
    const apart = this.#data.lines.find((line) => line.isApart);
    /** @type {uPlot.Options} */
    const options = {
      width,
      height: height - 2.2 * em,
      padding: [0.8 * em, apart ? 0 : em, 0, 0],
      cursor: { y: false, drag: { x: false, y: false } },
      scales: { y: scale, apart: scale },
      series: [
        { label: "Time", value: (plot, time) => timeOf(time ?? plot.data[0].at(-1)) },
        ...this.#data.lines.map((line) => this.#series(line)),
      ],
      axes: [
        { ...axis, grid: { show: false }, size: 2.2 * em, space: 5.5 * em, values: timeLabels },
        { ...figures, grid: { stroke: colour("line"), width: 1 } },
        ...(apart
          ? [{ ...figures, scale: "apart", side: 1, stroke: colour(apart.colour), grid: { show: false } }]
          : []),
      ],
    };
    this.#plot = new uPlot(options, this.#columns(), this.element);
  }

  /** @param {Line} line @returns {uPlot.Series} */
  #series(line) {
    const stroke = colour(line.colour);
    return {
      label: line.label,
      scale: line.isApart ? "apart" : "y",
      stroke,
      width: 2,
      fill: line === this.#data.lines[0] ? `${stroke}22` : undefined,
      points: { show: false },
      // Away from the pointer, the legend has the latest figures.
      value: (plot, value, series, index) => {
        const shown = index == null ? plot.data[series].at(-1) : value;
        return shown == null ? "–" : this.#options.format(shown);
      },
    };
  }
}

/** The next figure whose quarters are round. @param {number | null} most */
function roundedUp(most) {
  const quarter = Math.max(1, (most ?? 0) / 4);
  const unit = 10 ** Math.floor(Math.log10(quarter));
  return 4 * unit * Math.ceil(quarter / unit);
}

/** @param {number | undefined} seconds */
const timeOf = (seconds) => (seconds ? format.moment(seconds * 1000) : "–");

/** @type {uPlot.Axis.DynamicValues} */
function timeLabels(_plot, times, _axis, _space, step) {
  const withSeconds = (/** @type {number} */ time) => new Date(time).toLocaleTimeString("en-GB");
  const label = step >= 86_400 ? format.day : step >= 60 ? format.clock : withSeconds;
  return times.map((seconds) => label(seconds * 1000));
}
