// Starts the dashboard, and shows the page that the address names.

import { empty } from "./components/layout.js";
import { shell } from "./components/shell.js";
import * as api from "./lib/api.js";
import { h, render } from "./lib/dom.js";
import { Feed } from "./lib/feed.js";
import { Page } from "./lib/page.js";
import { currentPlace } from "./lib/place.js";
import { jobPage } from "./pages/job/index.js";
import { jobsPage } from "./pages/jobs.js";
import { nodePage } from "./pages/node.js";
import { nodesPage } from "./pages/nodes.js";
import { overviewPage } from "./pages/overview/index.js";
import { queuesPage } from "./pages/queues.js";
import { reservationsPage } from "./pages/reservations/index.js";
import { volunteersPage } from "./pages/volunteers.js";

/** @import { View } from "./lib/page.js" */

/** Each is given the page and the rest of the path. @type {[RegExp, (page: Page, name: string) => View][]} */
const ROUTES = [
  [/^$/, overviewPage],
  [/^jobs$/, jobsPage],
  [/^jobs\/(\d+)$/, jobPage],
  [/^nodes$/, nodesPage],
  [/^nodes\/(.+)$/, nodePage],
  [/^queues$/, queuesPage],
  [/^reservations$/, reservationsPage],
  [/^volunteers$/, volunteersPage],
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
  for (const [pattern, start] of ROUTES) {
    const match = pattern.exec(page.path);
    if (match) return { page, view: start(page, match[1]) };
  }
  const body = empty("There is no such page", h("a", { href: "#/" }, "Go to the overview"));
  return { page, view: () => ({ title: "Not found", body }) };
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
