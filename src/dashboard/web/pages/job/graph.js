// A job's groups and what runs between them: dependencies, or a service's traffic.

import { describe, STATES } from "../../components/bars.js";
import { card } from "../../components/layout.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { linkTo } from "../../lib/place.js";
import { arrange } from "./layers.js";

/** @import { JobDetail, TaskCounts } from "muster/api" */
/** @import { Page } from "../../lib/page.js" */

/**
 * @typedef {{ name: string, href: string, tasks?: TaskCounts }} Box A group, or without tasks another job.
 * @typedef {{ from: string, to: string, kind: "after" | "after_each" | "reads" }} Edge
 * @typedef {{ x: number, y: number }} Point
 */

export const MOST_GROUPS = 100;
/** Of those that it follows, and of those that follow it. */
const MOST_JOBS = 6;
const BOX = { width: 168, height: 60, padding: 12, letters: 19 };
const PITCH = { x: BOX.width + 64, y: BOX.height + 20 };
const MARGIN = 4;
const MEANINGS = {
  after: "solid: after all its tasks",
  after_each: "dashed: task by task",
  reads: "arrows follow the traffic",
};

/** @param {Page} page @param {JobDetail} job */
export function graph(page, job) {
  const { boxes, edges } = partsOf(page, job);
  if (boxes.length < 2) return null;
  const { places, columns, rows } = arrange(
    boxes.map((box) => box.name),
    edges,
  );
  /** @param {string} name */
  const corner = (name) => {
    const { column = 0, row = 0 } = places.get(name) ?? {};
    return { x: MARGIN + column * PITCH.x, y: MARGIN + row * PITCH.y };
  };
  const width = (columns - 1) * PITCH.x + BOX.width + 2 * MARGIN;
  const height = (rows - 1) * PITCH.y + BOX.height + 2 * MARGIN;
  const picture = h(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, style: { width: `${width / 14}rem` } },
    edges.map((edge) => arrow(corner(edge.from), corner(edge.to), edge)),
    boxes.map((box) => draw(box, corner(box.name))),
  );
  const notes = [...new Set(edges.map((edge) => MEANINGS[edge.kind]))];
  if (job.groups.length > MOST_GROUPS) notes.push(`the first ${MOST_GROUPS} groups`);
  const title = job.kind === "batch" ? "Dependencies" : "Topology";
  return card(title, { tools: h("span.muted.small", {}, notes.join(" · ")) }, h("div.graph", {}, picture));
}

/** @param {Page} page @param {JobDetail} job @returns {{ boxes: Box[], edges: Edge[] }} */
function partsOf(page, job) {
  const groups = job.groups.slice(0, MOST_GROUPS);
  const names = groups.map((group) => group.name);
  const kinds = /** @type {const} */ (["after", "after_each", "reads"]);
  const inner = groups
    .flatMap((group) => kinds.flatMap((kind) => group[kind].map((from) => ({ from, to: group.name, kind }))))
    .filter((edge) => edge.from !== edge.to && names.includes(edge.from));
  const [before, later] = [job.after, job.followers].map((ids) =>
    [...new Set(ids)].slice(0, MOST_JOBS).map((id) => ({ name: `job ${id}`, href: linkTo(`jobs/${id}`) })),
  );
  const firsts = names.filter((name) => inner.every((edge) => edge.to !== name));
  const lasts = names.filter((name) => inner.every((edge) => edge.from !== name));
  /** @param {string} from @param {string} to @returns {Edge} */
  const after = (from, to) => ({ from, to, kind: "after" });
  return {
    boxes: [
      ...before,
      ...groups.map(({ name, tasks }) => ({
        name,
        tasks,
        href: page.link({ group: name, after: null, task: null, attempt: null }),
      })),
      ...later,
    ],
    edges: [
      ...before.flatMap((box) => firsts.map((name) => after(box.name, name))),
      ...inner,
      ...later.flatMap((box) => lasts.map((name) => after(name, box.name))),
    ],
  };
}

/** @param {Point} from @param {Point} to @param {Edge} edge */
function arrow(from, to, edge) {
  const [x1, y1, x2, y2] = [from.x + BOX.width, from.y + BOX.height / 2, to.x - 2, to.y + BOX.height / 2];
  const bend = (PITCH.x - BOX.width) / 2;
  // One that passes a column, or goes back, swings out between the rows.
  const swing = Math.abs(y2 - y1) < 1 && Math.abs(x2 - x1 - 2 * bend) > bend ? PITCH.y * 0.6 : 0;
  return h(
    "g.edge",
    { class: edge.kind },
    h("title", {}, `${edge.from} to ${edge.to}`),
    h("path.line", {
      d: `M${x1} ${y1}C${x1 + bend} ${y1 + swing} ${x2 - bend} ${y2 + swing} ${x2 - 6} ${y2}`,
    }),
    h("path.tip", { d: `M${x2} ${y2}l-8 -4.5v9z` }),
  );
}

/** @param {Box} box @param {Point} corner */
function draw({ name, href, tasks }, { x, y }) {
  const label = name.length > BOX.letters ? `${name.slice(0, BOX.letters - 1)}…` : name;
  const detail = tasks
    ? `${format.compact(format.finished(tasks))} / ${format.compact(format.total(tasks))} finished`
    : "another job";
  const running =
    tasks?.running && `${format.compact(tasks.running)} / ${format.compact(format.total(tasks))} running`;
  return h(
    "a.box",
    { href, class: tasks ? tasks.running > 0 && "active" : "other", transform: `translate(${x} ${y})` },
    h("title", {}, tasks ? `${name}: ${describe(tasks)}` : name),
    h("rect.frame", { width: BOX.width, height: BOX.height, rx: 9 }),
    h("text.label", { x: BOX.padding, y: 21 }, label),
    h("text.detail", { x: BOX.padding, y: 38 }, running || detail),
    tasks && bar(tasks),
  );
}

/** @param {TaskCounts} tasks */
function bar(tasks) {
  let x = BOX.padding;
  return STATES.map((state) => {
    const width = (BOX.width - 2 * BOX.padding) * format.ratio(tasks[state], format.total(tasks));
    x += width;
    return h("rect", { "data-state": state, x: x - width, y: BOX.height - 14, width, height: 4 });
  });
}
