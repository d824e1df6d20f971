// Amounts as lengths.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";

/** @import { TaskCounts } from "muster/api" */

/** In the order that bars have them. */
export const STATES = /** @type {const} */ (["succeeded", "failed", "cancelled", "running", "pending"]);

/** @param {number} part */
const width = (part) => `${(100 * Math.min(1, part)).toFixed(2)}%`;

/** @param {TaskCounts} tasks */
export function describe(tasks) {
  return STATES.filter((state) => tasks[state])
    .map((state) => `${format.number(tasks[state])} ${state}`)
    .join(", ");
}

/** Tasks by state. Even one in a million shows. @param {TaskCounts} tasks */
export function progress(tasks) {
  const parts = STATES.map(
    (state) => tasks[state] > 0 && h("i", { "data-state": state, style: { "flex-grow": tasks[state] } }),
  );
  return h("div.progress", { role: "img", "aria-label": describe(tasks), title: describe(tasks) }, parts);
}

/** @param {[string, number | string][]} entries States, with their figures. */
export function legend(entries) {
  const entry = (/** @type {[string, number | string]} */ [state, figure]) =>
    h(
      "li",
      { "data-state": state },
      h("b", {}, typeof figure === "number" ? format.number(figure) : figure),
      " ",
      state,
    );
  return h("ul.legend", {}, entries.map(entry));
}

/**
 * How much of a resource is held.
 * @param {string} resource @param {number} part @param {number} [mark] What is due, as a part of the same whole.
 */
export function meter(resource, part, mark) {
  return h(
    "div.meter",
    { "data-resource": resource, "aria-hidden": "true" },
    h("i", { style: { width: width(part) } }),
    mark !== undefined && h("u", { style: { left: width(mark) } }),
  );
}

/** A meter with its figures. @param {string} resource @param {number} held @param {number} offered */
export function use(resource, held, offered) {
  const figures = h(
    "span",
    {},
    format.amount(resource, held),
    h("span.muted", {}, ` / ${format.amount(resource, offered)}`),
  );
  return h("div.use", {}, figures, meter(resource, format.ratio(held, offered)));
}
