// Every node with its devices and slots, searched and paged by the server.

import { use } from "../components/bars.js";
import { paged, searchBox, tabs } from "../components/controls.js";
import { badge, code, empty, heading, loaded } from "../components/layout.js";
import { devices, labels, slots, stateOf } from "../components/node-parts.js";
import { table } from "../components/table.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { linkTo } from "../lib/place.js";

/** @import { NodeView } from "muster/api" */
/** @import { Column } from "../components/table.js" */
/** @import { Page, View } from "../lib/page.js" */

const PAGE_LENGTH = 50;
const KEYS = ["search", "state", "after"];
/** Every agent detects these, and a node's own page has them. */
const COMMON_LABELS = ["node", "arch", "os"];

/** @type {[string, string][]} */
const STATES = [
  ["", "All"],
  ["ready", "Ready"],
  ["draining", "Draining"],
  ["quarantined", "Quarantined"],
  ["lost", "Lost"],
];

/** @type {Column<NodeView>[]} */
const COLUMNS = [
  ["Node", (node) => h("a.name", { href: linkTo(`nodes/${node.name}`), title: node.reason }, node.name)],
  ["State", (node) => badge(stateOf(node))],
  ["CPUs", (node) => use("cpus", Number(node.cpus_used), Number(node.cpus))],
  ["Memory", (node) => use("memory", Number(node.memory_used), Number(node.memory)), "spare"],
  ["GPUs and devices", devices],
  ["Slots", slots, "spare"],
  ["Tasks", (node) => format.number(node.running), "figure spare"],
  ["Labels", (node) => labels(node.labels, COMMON_LABELS), "spare"],
];

/** @param {Page} page @returns {View} */
export function nodesPage(page) {
  const filters = () => Object.fromEntries(KEYS.map((key) => [key, page.query[key]]));
  const nodes = page.feed(() => api.nodes({ ...filters(), own: true, limit: PAGE_LENGTH + 1 }), {
    keys: KEYS,
    every: 3,
  });

  /** @param {NodeView[]} rows */
  function list(rows) {
    if (!rows.length && KEYS.some((key) => page.query[key])) {
      return empty("No node matches", h("a", { href: linkTo("nodes") }, "Clear the search and the filter"));
    }
    if (!rows.length) {
      return empty(
        "No nodes yet",
        "Give what ",
        code("muster invite agent"),
        " prints to ",
        code("muster agent --join"),
        " on each machine.",
      );
    }
    const { shown, pager } = paged(page, rows, PAGE_LENGTH, (node) => node.name);
    return [table(shown, (node) => node.name, COLUMNS), pager];
  }

  return () => {
    const totals = page.status.value?.nodes;
    const body = [
      heading(
        "Nodes",
        totals && `${format.number(totals.ready)} ready · ${format.resources(totals) || "nothing"} offered`,
      ),
      h(
        "div.filters",
        {},
        searchBox(page, "Search by name, label or resource"),
        tabs(page, "state", "State", STATES),
      ),
      h("section.card.flush", { "aria-label": "Nodes" }, loaded(nodes, list)),
    ];
    return { title: "Nodes", body };
  };
}
