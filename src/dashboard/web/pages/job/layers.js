// Lays a directed graph out in columns, so that its edges point right and seldom cross.

/**
 * A cycle, as a service's traffic may have, leaves one edge pointing back.
 * @param {string[]} names
 * @param {{ from: string, to: string }[]} edges
 */
export function arrange(names, edges) {
  const incoming = Map.groupBy(edges, (edge) => edge.to);
  const sources = (/** @type {string} */ name) => incoming.get(name)?.map((edge) => edge.from) ?? [];

  /** @type {Map<string, number>} */
  const depths = new Map();
  /** The longest path that leads to it. @param {string} name @returns {number} */
  function depth(name) {
    if (!depths.has(name)) {
      depths.set(name, -1);
      depths.set(name, 1 + Math.max(-1, ...sources(name).map(depth)));
    }
    return depths.get(name) ?? 0;
  }
  // From the last, so that a cycle is cut before its first member.
  names.toReversed().forEach(depth);
  const layers = [...Map.groupBy(names, depth)]
    .sort(([one], [other]) => one - other)
    .map(([, layer]) => layer);
  const rows = Math.max(...layers.map((layer) => layer.length));

  /** @type {Map<string, { column: number, row: number }>} */
  const places = new Map();
  /** The mean row of what leads to it. @param {string} name */
  function pull(name) {
    const placed = sources(name).flatMap((source) => places.get(source)?.row ?? []);
    return placed.reduce((sum, row) => sum + row, 0) / (placed.length || 1);
  }
  layers.forEach((layer, column) => {
    const top = (rows - layer.length) / 2;
    const sorted = layer.toSorted((one, other) => pull(one) - pull(other));
    sorted.forEach((name, place) => places.set(name, { column, row: top + place }));
  });
  return { places, columns: layers.length, rows };
}
