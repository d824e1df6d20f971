// The cluster at a glance.

import { meter } from "../../components/bars.js";
import { jobTable } from "../../components/job-table.js";
import { badge, card, code, empty, heading, loaded, notice } from "../../components/layout.js";
import * as api from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { linkTo } from "../../lib/place.js";
import { nodeWall } from "./node-wall.js";
import { trends } from "./trends.js";

/** @import { JobSummary, Status } from "muster/api" */
/** @import { Child } from "../../lib/dom.js" */
/** @import { Page, View } from "../../lib/page.js" */

const JOBS_SHOWN = 7;

/** @param {Page} page @returns {View} */
export function overviewPage(page) {
  const running = page.feed(() => api.jobs({ state: "running", newest_first: true, limit: JOBS_SHOWN }), {
    every: 3,
  });
  const waiting = page.feed(() => api.jobs({ state: "pending", limit: JOBS_SHOWN }), { every: 3 });
  const [charts, nodes] = [trends(page), nodeWall(page)];

  /** @param {Status} status */
  const show = (status) => [
    heading("Overview", summary(status), charts.periods()),
    h(
      "div.notices",
      {},
      status.warnings.map((warning) => notice("warning", warning)),
    ),
    h("div.figures", {}, resourceFigures(status), jobFigures(status)),
    h(
      "div.overview",
      {},
      charts.cards(),
      card("Running", { tools: seeAll("running", status.jobs.running) }, loaded(running, runningJobs)),
      card(
        "Waiting longest",
        { tools: seeAll("pending", status.jobs.pending) },
        loaded(waiting, waitingJobs),
      ),
      h("div.stack.machines", {}, servers(status), nodes(status.nodes)),
    ),
  ];
  return () => ({ title: "Overview", body: loaded(page.status, show) });
}

/** @param {Status} status */
function summary({ connection, nodes, servers: all }) {
  const count = nodes.ready + nodes.draining + nodes.quarantined + nodes.lost;
  return `${connection.split(":")[0]} · ${format.counted(count, "node")} · ${format.counted(all.length, "server")}`;
}

/** @param {string} label @param {string} value @param {string} detail @param {string} href @param {Child} [picture] */
function figure(label, value, detail, href, picture) {
  return h(
    "a.card.figure",
    { href },
    h("h2", {}, label),
    h("b", {}, value),
    h("span.muted", {}, detail),
    picture,
  );
}

/** @param {Status} status */
function resourceFigures({ nodes }) {
  const offered = { cpus: nodes.cpus, memory: nodes.memory, ...nodes.resources };
  const used = new Map(
    Object.entries({ cpus: nodes.cpus_used, memory: nodes.memory_used, ...nodes.resources_used }),
  );
  return Object.entries(offered).map(([resource, all]) => {
    const held = Number(used.get(resource) ?? 0);
    const part = format.ratio(held, Number(all));
    const detail = `${format.amount(resource, held)} of ${format.amount(resource, Number(all))}`;
    return figure(
      format.resourceName(resource),
      format.percent(part),
      detail,
      linkTo("nodes"),
      meter(resource, part),
    );
  });
}

/** @param {Status} status */
function jobFigures({ jobs }) {
  const held = jobs.held ? `, ${format.number(jobs.held)} held` : "";
  const [running, pending] = ["running", "pending"].map((state) => linkTo("jobs", { state }));
  return [
    figure(
      "Running tasks",
      format.number(jobs.tasks_running),
      `${format.counted(jobs.running, "job")} under way`,
      running,
    ),
    figure(
      "Waiting tasks",
      format.number(jobs.tasks_pending),
      `${format.counted(jobs.pending, "job")} not started${held}`,
      pending,
    ),
  ];
}

/** @param {string} state @param {number} count */
const seeAll = (state, count) =>
  count > 0 && h("a", { href: linkTo("jobs", { state }) }, `All ${format.number(count)}`);

/** @param {JobSummary[]} jobs */
function runningJobs(jobs) {
  if (!jobs.length) return empty("Nothing is running", "Try ", code("muster submit -- sleep 60"));
  return jobTable(jobs, ["job", "owner", "progress", "ran"]);
}

/** @param {JobSummary[]} jobs */
function waitingJobs(jobs) {
  if (!jobs.length) return empty("Nothing is waiting", "Every job has started.");
  return jobTable(jobs, ["job", "owner", "size", "waited"]);
}

/** @param {Status} status */
function servers({ servers: all, may_fail: mayFail }) {
  const rows = all.map(({ address, role, reachable, lag }) => {
    const behind = reachable && lag > 0 && h("span.muted", {}, `${format.number(lag)} behind`);
    return h(
      "li",
      { key: address },
      h("span.address", {}, address),
      behind,
      badge(reachable ? role : "down"),
    );
  });
  const margin = h("span.muted", {}, mayFail ? `${mayFail} may fail` : "none may fail");
  return card("Servers", { tools: margin }, h("ul.servers", {}, rows));
}
