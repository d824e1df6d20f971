// A tile for each node, the more vivid the busier.

import { legend } from "../../components/bars.js";
import { card, code, empty, loaded } from "../../components/layout.js";
import { stateOf } from "../../components/node-parts.js";
import * as api from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { linkTo } from "../../lib/place.js";

/** @import { NodeTotals, NodeView } from "muster/api" */
/** @import { Page } from "../../lib/page.js" */

const MOST_TILES = 120;
/** Any more, and a tile has no room for words. */
const MOST_NAMED = 32;
const STATES = /** @type {const} */ (["ready", "draining", "quarantined", "lost"]);

/** @param {Page} page */
export function nodeWall(page) {
  const feed = page.feed(() => api.nodes({ own: true, limit: MOST_TILES }), { every: 5 });

  return (/** @type {NodeTotals} */ totals) => {
    const count = STATES.reduce((sum, state) => sum + totals[state], 0);
    const all = count > 0 && h("a", { href: linkTo("nodes") }, `All ${format.number(count)}`);
    const states = STATES.filter((state) => totals[state] > 0);
    /** @param {NodeView[]} nodes */
    const show = (nodes) => [
      h("div.wall", { class: nodes.length > MOST_NAMED && "dense" }, nodes.map(tile)),
      h(
        "p.muted.small",
        {},
        count > MOST_TILES ? `The first ${MOST_TILES}, shaded` : "Shaded",
        " by the cpus that are held",
      ),
      legend(states.map((state) => [state, totals[state]])),
    ];
    const none = empty("No nodes yet", code("muster invite agent"), " prints what a machine needs to join.");
    return card("Nodes", { tools: all }, count ? loaded(feed, show) : none);
  };
}

/** The list of nodes is the keyboard's way to them. @param {NodeView} node */
function tile(node) {
  const part = format.ratio(Number(node.cpus_used), Number(node.cpus));
  const title = `${node.name}: ${stateOf(node)}, ${node.cpus_used} of ${node.cpus} cpus`;
  const link = { href: linkTo(`nodes/${node.name}`), tabindex: -1, title, "aria-label": title };
  return h(
    "a",
    { ...link, key: node.name, "data-state": stateOf(node), style: { "--part": part } },
    h("span", {}, node.name),
    h("b", {}, stateOf(node) === "ready" ? format.percent(part) : stateOf(node)),
  );
}
