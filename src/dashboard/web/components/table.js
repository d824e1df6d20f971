// Rows under headings.

import { h } from "../lib/dom.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * A heading, a cell for a row, and any classes: `figure` aligns right, `spare` goes on a narrow card.
 * @template T
 * @typedef {[string, (row: T) => Child, string?]} Column
 */

/**
 * @template T
 * @param {T[]} rows @param {(row: T) => unknown} key @param {Column<T>[]} columns
 */
export function table(rows, key, columns) {
  const headings = columns.map(([title, , style]) => h("th", { scope: "col", class: style }, title));
  const line = (/** @type {T} */ row) =>
    h(
      "tr",
      { key: key(row) },
      columns.map(([, cell, style]) => h("td", { class: style }, cell(row))),
    );
  return h(
    "div.table",
    {},
    h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows.map(line))),
  );
}
