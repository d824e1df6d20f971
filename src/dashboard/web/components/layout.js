// The parts that pages are put together from.

import { h } from "../lib/dom.js";
import { linkTo } from "../lib/place.js";

/** @import { Attributes, Child } from "../lib/dom.js" */
/** @import { Feed } from "../lib/feed.js" */

/** @param {Child} title @param {Child} [subtitle] @param {Child} [tools] */
export function heading(title, subtitle, tools) {
  const words = h("div.words", {}, h("h1", {}, title), h("p.muted", {}, subtitle));
  return h("div.heading", {}, words, h("div.tools", {}, tools));
}

/** @param {string} title @param {Attributes & { tools?: Child }} attributes @param {Child[]} content */
export function card(title, { tools, ...attributes }, ...content) {
  const top = h("header", {}, h("h2", {}, title), h("div.tools", {}, tools));
  return h("section.card", { "aria-label": title, ...attributes }, top, content);
}

/** Says that there is nothing, and what to do about it. @param {string} title @param {Child[]} advice */
export const empty = (title, ...advice) => h("div.empty", {}, h("strong", {}, title), h("p", {}, advice));

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** @param {"bad" | "warning" | "good" | "plain"} tone @param {Child[]} content */
export const notice = (tone, ...content) =>
  h("div.notice", { class: tone, role: tone === "bad" && "alert" }, content);

/** A state, in its colour. @param {string} state */
export const badge = (state) => h("span.badge", { "data-state": state }, state.replaceAll("_", " "));

/** Those without a value are left out. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    {},
    given.map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))),
  );
}

/**
 * A feed's value, or why there is none yet.
 * @template T
 * @param {Feed<T>} feed @param {(value: T) => Child} show
 * @returns {Child}
 */
export function loaded({ value, problem }, show) {
  if (value !== undefined) return show(value);
  if (problem && !problem.isOutage) return empty("Nothing to show", problem.message);
  return h("div.loading", { "aria-busy": "true" }, problem ? "Waiting for the cluster…" : "Loading…");
}

/** @param {string} name */
export const nodeLink = (name) => h("a", { href: linkTo(`nodes/${name}`) }, name);

/** @param {number} id */
export const jobLink = (id) => h("a", { href: linkTo(`jobs/${id}`) }, `job ${id}`);

/** @param {Child[]} items */
export const commas = (items) => items.map((item, place) => [place > 0 && ", ", item]);
