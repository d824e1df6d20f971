// Use and demand over time. After the first call, only the newest points are asked for.

import { Chart } from "../../components/chart.js";
import { tabs } from "../../components/controls.js";
import { card, empty } from "../../components/layout.js";
import * as api from "../../lib/api.js";
import * as format from "../../lib/format.js";

/** @import { Trend, TrendPoint } from "muster/api" */
/** @import { Page } from "../../lib/page.js" */

const PERIODS = new Map([
  ["", { label: "Hour", seconds: 3_600 }],
  ["day", { label: "Day", seconds: 86_400 }],
  ["week", { label: "Week", seconds: 7 * 86_400 }],
]);
const NAMED_COLOURS = ["gpu", "slots", "held", "cancelled"];

/** @param {Page} page */
export function trends(page) {
  const { signal } = page;
  const use = new Chart({
    label: "The part of each resource that is held",
    format: format.percent,
    most: 1,
    signal,
  });
  const demand = new Chart({
    label: "Running and waiting tasks",
    format: (tasks) => format.compact(Math.round(tasks)),
    signal,
  });

  /** @param {Trend & { seconds: number } | undefined} last */
  async function load(last) {
    const { seconds } = PERIODS.get(page.query.period ?? "") ?? { seconds: 3_600 };
    const settled = last?.seconds === seconds ? last.points.slice(0, -1) : [];
    const { step, points } = await api.trend({ period: `${seconds}s`, after: settled.at(-1)?.time });
    const all = [...settled, ...points];
    const start = secondsOf(all.at(-1)) - seconds;
    return { seconds, step, points: all.filter((point) => secondsOf(point) >= start) };
  }
  const feed = page.feed(load, { every: 5, keys: ["period"] });

  /** @type {Trend | undefined} */
  let plotted;
  function cards() {
    if (feed.value && feed.value !== plotted) plot((plotted = feed.value), use, demand);
    const young =
      plotted &&
      plotted.points.length < 2 &&
      empty("The record has just begun", `It gains a point every ${format.duration(Number(plotted.step))}.`);
    return [card("Use", {}, young || use.element), card("Tasks", {}, young || demand.element)];
  }
  const periods = () =>
    tabs(
      page,
      "period",
      "Period",
      [...PERIODS].map(([value, { label }]) => [value, label]),
    );
  return { cards, periods };
}

/** @param {TrendPoint | undefined} point */
const secondsOf = (point) => Date.parse(point?.time ?? "") / 1000;

/** @param {Trend} trend @param {Chart} use @param {Chart} demand */
function plot({ points, step }, use, demand) {
  // A time that has no record is a gap, and no line is drawn across it.
  const rows = points.flatMap((point, place) => {
    const [time, expected] = [secondsOf(point), secondsOf(points[place - 1]) + Number(step)];
    return [...(time - expected > Number(step) ? [{ time: expected, point: null }] : []), { time, point }];
  });
  const times = rows.map((row) => row.time);
  const values = (/** @type {(point: TrendPoint) => number} */ of) =>
    rows.map(({ point }) => point && of(point));
  const line = (/** @type {string} */ resource, /** @type {string} */ colour) => ({
    label: format.resourceName(resource),
    colour,
    values: values(({ held, offered }) =>
      format.ratio(Number(held[resource]) || 0, Number(offered[resource])),
    ),
  });
  const named = Object.keys(points.at(-1)?.offered ?? {}).filter(
    (name) => !["cpus", "memory", "disk"].includes(name),
  );
  const others = named.slice(0, NAMED_COLOURS.length).map((name, place) => line(name, NAMED_COLOURS[place]));
  use.show(times, [line("cpus", "cpus"), line("memory", "memory"), ...others]);
  demand.show(times, [
    { label: "Running", colour: "running", values: values((point) => point.tasks_running) },
    { label: "Waiting", colour: "held", values: values((point) => point.tasks_pending), isApart: true },
  ]);
}
