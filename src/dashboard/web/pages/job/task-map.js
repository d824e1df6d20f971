// Every task's state in a few hundred cells. A cell of many tasks opens into a map of its own.

import { describe, STATES } from "../../components/bars.js";
import { card, loaded } from "../../components/layout.js";
import * as api from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { whenChanged } from "./changes.js";

/** @import { JobDetail, TaskBucket, TaskCounts, TaskName } from "muster/api" */
/** @import { Page } from "../../lib/page.js" */

const MOST_CELLS = 500;
/** A state that is in a cell at all gets at least this much of it, so that one failure shows. */
const LEAST_PART = 0.25;

/** @param {TaskName} task */
const nameOf = ({ group, index }) => `${group}/${index}`;

/** @param {Page} page @param {number} id */
export function taskMap(page, id) {
  async function load() {
    const { offset, count } = page.query;
    return {
      offset: Number(offset ?? 0),
      buckets: await api.taskMap(id, { offset, count, limit: MOST_CELLS }),
    };
  }
  const { feed, note } = whenChanged(page, load, ["offset", "count"]);
  /** The one cell that Tab stops at. The arrow keys move it. */
  let stop = 0;

  /** @param {{ offset: number, buckets: TaskBucket[] }} map */
  function cells({ offset, buckets }) {
    const size = buckets.length ? format.total(buckets[0].tasks) : 1;
    const links = buckets.map(({ first, last, tasks }, place) => {
      const count = format.total(tasks);
      const title = `${nameOf(first)}${count > 1 ? ` to ${nameOf(last)}` : ""}: ${describe(tasks)}`;
      return h("a", {
        href: page.link(
          count > 1 ? { offset: offset + place * size, count } : { task: nameOf(first), attempt: null },
        ),
        title,
        "aria-label": title,
        "aria-current": count === 1 && page.query.task === nameOf(first) && "true",
        tabindex: place === Math.min(stop, buckets.length - 1) ? 0 : -1,
        style: { background: stripes(tasks) },
      });
    });
    const zoomed =
      page.query.count &&
      buckets.length > 0 &&
      `${nameOf(buckets[0].first)} to ${nameOf(buckets[buckets.length - 1].last)}. `;
    const scale =
      size > 1
        ? `Each cell is ${format.number(size)} tasks: open one to look closer.`
        : "Each cell is a task: open one for its output.";
    return [
      h("div.task-map", { role: "group", tabindex: -1, onkeydown: move, onclick: keepFocus }, links),
      h("p.muted.small", {}, zoomed, scale),
    ];
  }

  /** The cell that was opened may be gone from the closer map. @param {{ currentTarget: HTMLElement }} event */
  function keepFocus({ currentTarget }) {
    if (feed.value?.buckets.some(({ tasks }) => format.total(tasks) > 1)) currentTarget.focus();
  }

  /** @param {KeyboardEvent & { currentTarget: HTMLElement, target: Element }} event */
  function move(event) {
    const all = [...event.currentTarget.querySelectorAll("a")];
    const across = getComputedStyle(event.currentTarget).gridTemplateColumns.split(" ").length;
    const steps = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -across,
      ArrowDown: across,
      Home: -Infinity,
      End: Infinity,
    };
    const step = new Map(Object.entries(steps)).get(event.key);
    if (!step) return;
    event.preventDefault();
    stop = Math.max(0, Math.min(all.length - 1, all.findIndex((cell) => cell === event.target) + step));
    all[stop].focus();
    page.redraw();
  }

  return (/** @type {JobDetail} */ job) => {
    note(job);
    const whole =
      page.query.count && h("a", { href: page.link({ offset: null, count: null }) }, "Show all tasks");
    return format.total(job.tasks) > 1 && card("Task map", { tools: whole }, loaded(feed, cells));
  };
}

/** @param {TaskCounts} tasks */
function stripes(tasks) {
  const present = STATES.filter((state) => tasks[state] > 0);
  const parts = present.map((state) => Math.max(LEAST_PART, tasks[state] / format.total(tasks)));
  const sum = parts.reduce((all, part) => all + part, 0);
  let end = 0;
  const stops = present.map(
    (state, place) => `var(--${state}) 0 ${Math.round((100 * (end += parts[place])) / sum)}%`,
  );
  return `linear-gradient(to top, ${stops.join(", ")})`;
}
