// Line icons on a grid of 24.

import { h } from "../lib/dom.js";

const PATHS = {
  overview: "M3 13h4l3-8 4 14 3-6h4",
  jobs: "M9 6h11M9 12h11M9 18h11M4 6h.5M4 12h.5M4 18h.5",
  nodes: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01",
  queues: "M11 5a8 8 0 1 0 8 8h-8zM15 3v6h6a7 7 0 0 0-6-6z",
  reservations: "M4 6h16v14H4zM4 11h16M8 3v4M16 3v4",
  volunteers: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18z",
  theme: "M20 14a8 8 0 1 1-10-10 7 7 0 0 0 10 10z",
  previous: "M14 6l-6 6 6 6",
  next: "M10 6l6 6-6 6",
};

/** @param {keyof PATHS} name */
export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
