// A node's state, devices and slots, as lists and its own page show them.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";

/** @import { NodeView } from "muster/api" */

/** A row of more squares than this would be no easier to read than the figure. */
const MOST_SQUARES = 16;

/** `away` is a node that is disconnected and not yet lost. @param {Pick<NodeView, "state" | "connected">} node */
export const stateOf = (node) => (node.state === "ready" && !node.connected ? "away" : node.state);

/** A square for each device, filled as far as it is held. @param {NodeView} node */
export function devices(node) {
  const shown = node.devices.length <= MOST_SQUARES ? node.devices : [];
  const squares = shown.map(({ resource, id, used, foreign }) => {
    const title = `${resource} ${id}: ${foreign ? "in use outside Muster" : `${format.percent(Number(used))} held`}`;
    return h("i", { title, class: foreign && "foreign", style: { "--part": used } });
  });
  const figures = Object.entries(node.resources).map(([name, offered]) => {
    const held = new Map(Object.entries(node.resources_used)).get(name) ?? 0;
    return `${format.number(Number(held))} / ${format.number(Number(offered))} ${name}`;
  });
  return squaresWith(figures.join(", "), squares, "gpu");
}

/** A square for each slot, filled if a worker is in it. @param {NodeView} node */
export function slots(node) {
  const squares = Array.from({ length: node.slots <= MOST_SQUARES ? node.slots : 0 }, (_, slot) => {
    const worker = node.workers.find((it) => it.slot === slot);
    return h("i", {
      title: `slot ${slot}: ${worker ? `job ${worker.job}` : "free"}`,
      style: { "--part": worker ? 1 : 0 },
    });
  });
  return squaresWith(node.slots ? `${node.workers.length} / ${node.slots}` : "", squares, "slots");
}

/** @param {string} figures @param {import("../lib/dom.js").Child} squares @param {string} resource */
function squaresWith(figures, squares, resource) {
  if (!figures) return h("span.muted", {}, "–");
  return h("div.use", {}, h("span", {}, figures), h("div.squares", { "data-resource": resource }, squares));
}

/** @param {Record<string, string>} all @param {string[]} [except] */
export function labels(all, except = []) {
  const shown = Object.entries(all).filter(([key]) => !except.includes(key));
  return h(
    "div.tags",
    {},
    shown.map(([key, value]) => h("span.tag", {}, `${key}=${value}`)),
  );
}
