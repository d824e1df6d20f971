// Opens pages of a dashboard in Chromium, for the case `dashboard`: `node dashboard.js URL JOB WAITING_JOB`.
// Prints, as JSON, how long each took to be useful, and what it then asked for while it stayed open.

import { setTimeout as pause } from "node:timers/promises";

import { launch } from "../../tests/browser/browser.js";

const LOADS = 3;
const WATCHED_SECONDS = 15;

const [url, job, waitingJob] = process.argv.slice(2);
/** A name, a path, and all that must be on the page. */
const PAGES = [
  ["overview", "", [".wall a", ".chart canvas", "[aria-label='Waiting longest'] td", ".servers li"]],
  ["jobs", "jobs", ["td"]],
  ["a search of all jobs", "jobs?search=needle", ["td"]],
  ["a million tasks", `jobs/${job}`, [".task-map a", ".attempts li"]],
  ["a waiting job", `jobs/${waitingJob}`, [".gist", "[aria-label=Tasks] td"]],
  ["nodes", "nodes", ["td"]],
  ["queues and users", "queues", [".standings", "td"]],
  ["reservations", "reservations", [".day"]],
  ["volunteers", "volunteers", [".empty"]],
];

/** In a new tab, with nothing cached. The time is the page's own, from the start of its navigation. */
async function load(browser, path, selectors) {
  const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
  await page.goto(`${url}#/${path}`, { waitUntil: "commit" });
  const useful = (all) => all.every((selector) => document.querySelector(selector)) && performance.now();
  return { page, seconds: (await (await page.waitForFunction(useful, selectors)).jsonValue()) / 1000 };
}

async function watch(page) {
  const [start, calls] = [performance.now(), []];
  page.on("request", (request) => calls.push([(performance.now() - start) / 1000, request.url()]));
  await pause(WATCHED_SECONDS * 1000);
  return calls;
}

const browser = await launch();
const visits = [];
for (const [name, path, selectors] of PAGES) {
  const visit = { name, loads: [], watched: WATCHED_SECONDS };
  for (let round = 1; round <= LOADS; round++) {
    const { page, seconds } = await load(browser, path, selectors);
    visit.loads.push(seconds);
    if (round === LOADS) visit.calls = await watch(page);
    await page.close();
  }
  visits.push(visit);
}
await browser.close();
console.log(JSON.stringify(visits));
