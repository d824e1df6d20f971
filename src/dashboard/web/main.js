// Starts the dashboard, and shows the page that the address names.

import { empty } from "./components/layout.js";
import { shell } from "./components/shell.js";
import * as api from "./lib/api.js";
import { h, render } from "./lib/dom.js";
import { Feed } from "./lib/feed.js";
import { Page } from "./lib/page.js";
import { currentPlace } from "./lib/place.js";

/** @import { Child } from "./lib/dom.js" */
/** @import { View } from "./lib/page.js" */

/**
 * A page's code is loaded when it is first opened. It is given the page and the rest of the path.
 * @type {[RegExp, () => Promise<(page: Page, name: string) => View>][]}
 */
const ROUTES = [
  [/^$/, async () => (await import("./pages/overview/index.js")).overviewPage],
  [/^jobs$/, async () => (await import("./pages/jobs.js")).jobsPage],
  [/^jobs\/(\d+)$/, async () => (await import("./pages/job/index.js")).jobPage],
  [/^nodes$/, async () => (await import("./pages/nodes.js")).nodesPage],
  [/^nodes\/(.+)$/, async () => (await import("./pages/node.js")).nodePage],
  [/^queues$/, async () => (await import("./pages/queues.js")).queuesPage],
  [/^reservations$/, async () => (await import("./pages/reservations/index.js")).reservationsPage],
  [/^volunteers$/, async () => (await import("./pages/volunteers.js")).volunteersPage],
];

const forEver = new AbortController().signal;
const cluster = {
  status: new Feed(api.status, { signal: forEver, onChange: redraw, every: 3, atMost: 3 }),
  identity: new Feed(api.identity, { signal: forEver, onChange: redraw, every: 60 }),
};

let shown = open();
let isDrawDue = false;

function open() {
  const page = new Page(currentPlace(), cluster, redraw);
  /** @type {{ page: Page, view: View }} */
  const opened = { page, view: () => ({ title: "Loading", body: null }) };
  viewOf(page).then((view) => {
    opened.view = view;
    redraw();
  });
  return opened;
}

/** @param {Page} page @returns {Promise<View>} */
async function viewOf(page) {
  const [pattern, load] = ROUTES.find(([it]) => it.test(page.path)) ?? [];
  if (!pattern || !load)
    return deadEnd("There is no such page", h("a", { href: "#/" }, "Go to the overview"));
  const start = await load().catch(() => null);
  if (!start) return deadEnd("This page could not be loaded", "The dashboard has stopped.");
  return start(page, pattern.exec(page.path)?.[1] ?? "");
}

/** @param {string} title @param {Child} advice @returns {View} */
function deadEnd(title, advice) {
  return () => ({ title, body: empty(title, advice) });
}

/** Many changes at once are drawn together. */
function redraw() {
  if (isDrawDue) return;
  isDrawDue = true;
  queueMicrotask(() => {
    isDrawDue = false;
    const { title, body } = shown.view();
    document.title = `${title} · Muster`;
    render(document.body, shell(shown.page, body));
  });
}

addEventListener("hashchange", () => {
  const place = currentPlace();
  if (place.path === shown.page.path) return shown.page.follow(place.query);
  shown.page.close();
  shown = open();
  redraw();
  scrollTo(0, 0);
  queueMicrotask(() => document.querySelector("main")?.focus({ preventScroll: true }));
});

redraw();
