// Every job, newest first, searched and paged by the server.

import { chooser, paged, searchBox, tabs } from "../components/controls.js";
import { jobTable } from "../components/job-table.js";
import { code, empty, heading, loaded } from "../components/layout.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { linkTo } from "../lib/place.js";

/** @import { JobSummary } from "muster/api" */
/** @import { Page, View } from "../lib/page.js" */

const PAGE_LENGTH = 50;
const KEYS = ["search", "state", "owner", "queue", "after"];

/** @type {[string, string][]} */
const STATES = [
  ["", "All"],
  ["running", "Running"],
  ["pending", "Pending"],
  ["succeeded", "Succeeded"],
  ["failed", "Failed"],
  ["cancelled", "Cancelled"],
];

/** @param {Page} page @returns {View} */
export function jobsPage(page) {
  function load() {
    const filters = Object.fromEntries(KEYS.map((key) => [key, page.query[key]]));
    return api.jobs({ ...filters, all: true, newest_first: true, limit: PAGE_LENGTH + 1 });
  }
  // A search that finds little reads much, and earns a long pause.
  const jobs = page.feed(load, { keys: KEYS, atMost: 30 });
  const [users, queues] = [page.feed(api.users, { every: 60 }), page.feed(api.queues, { every: 60 })];

  /** @param {JobSummary[]} rows */
  function list(rows) {
    if (!rows.length && KEYS.some((key) => page.query[key])) {
      return empty("No job matches", h("a", { href: linkTo("jobs") }, "Clear the search and the filters"));
    }
    if (!rows.length)
      return empty(
        "No jobs yet",
        "Submit one with ",
        code("muster submit -- sleep 60"),
        " and it appears here.",
      );
    const { shown, pager } = paged(page, rows, PAGE_LENGTH, (job) => job.id);
    return [
      jobTable(shown, ["job", "state", "owner", "queue", "progress", "done", "ran", "submitted"]),
      pager,
    ];
  }

  return () => {
    const totals = page.status.value?.jobs;
    const body = [
      heading(
        "Jobs",
        totals && `${format.number(totals.running)} running · ${format.number(totals.pending)} pending`,
      ),
      h(
        "div.filters",
        {},
        searchBox(page, "Search by name, id, owner or queue"),
        tabs(page, "state", "State", STATES),
        chooser(page, "owner", "Owner", users.value?.map((user) => user.name) ?? []),
        chooser(page, "queue", "Queue", queues.value?.map((queue) => queue.name) ?? []),
      ),
      h("section.card.flush", { "aria-label": "Jobs" }, loaded(jobs, list)),
    ];
    return { title: "Jobs", body };
  };
}
