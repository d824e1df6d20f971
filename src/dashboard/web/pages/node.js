// One node: what it has, and who holds it.

import { use } from "../components/bars.js";
import { jobTable } from "../components/job-table.js";
import { badge, card, empty, facts, heading, jobLink, loaded, notice } from "../components/layout.js";
import { devices, labels, slots, stateOf } from "../components/node-parts.js";
import { table } from "../components/table.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { linkTo } from "../lib/place.js";

/** @import { DeviceView, JobSummary, NodeView, WorkerView } from "muster/api" */
/** @import { Column } from "../components/table.js" */
/** @import { Page, View } from "../lib/page.js" */

const JOBS_SHOWN = 200;

/** @type {Column<DeviceView>[]} */
const DEVICE_COLUMNS = [
  ["Device", (device) => `${device.resource} ${device.id}`],
  ["Held", (device) => (device.foreign ? "In use outside Muster" : use("gpu", Number(device.used), 1))],
];

/** @type {Column<WorkerView>[]} */
const WORKER_COLUMNS = [
  ["Slot", (worker) => worker.slot],
  ["Service", (worker) => jobLink(worker.job)],
  ["Owner", (worker) => worker.owner, "spare"],
  [
    "Tasks",
    (worker) =>
      Object.entries(worker.tasks)
        .map(([group, count]) => `${count} ${group}`)
        .join(", "),
  ],
  ["Holds", format.resources, "spare"],
];

/** @param {Page} page @param {string} name @returns {View} */
export function nodePage(page, name) {
  const feed = page.feed(() => api.node(name));
  const jobs = page.feed(() => api.jobs({ node: name, limit: JOBS_SHOWN }));

  /** @param {NodeView} node */
  const show = (node) => [
    heading([name, badge(stateOf(node))], `${format.counted(node.running, "task")} running`),
    node.reason &&
      notice(
        "warning",
        node.reason,
        node.quarantined_until && ` (until ${format.moment(node.quarantined_until)})`,
      ),
    node.fault && notice("plain", "Its last fault: ", node.fault),
    card("Resources", {}, resources(node), labels(node.labels)),
    card("Jobs", {}, loaded(jobs, jobList)),
    h(
      "div.columns",
      {},
      node.devices.length > 0 &&
        card(
          "Devices",
          {},
          table(node.devices, (it) => `${it.resource} ${it.id}`, DEVICE_COLUMNS),
        ),
      node.workers.length > 0 &&
        card(
          "Workers",
          {},
          table(node.workers, (it) => it.slot, WORKER_COLUMNS),
        ),
    ),
  ];
  return () => ({ title: name, body: loaded(feed, show) });
}

/** @param {NodeView} node */
function resources(node) {
  return facts([
    ["CPUs", use("cpus", Number(node.cpus_used), Number(node.cpus))],
    ["Memory", use("memory", Number(node.memory_used), Number(node.memory))],
    ["GPUs and devices", devices(node)],
    ["Slots", slots(node)],
    node.volunteer
      ? ["Lent by", h("a", { href: linkTo("volunteers", { name: node.volunteer }) }, node.volunteer)]
      : ["Takes the jobs of", node.users?.join(", ") ?? "everyone"],
    ["Release", node.version],
  ]);
}

/** @param {JobSummary[]} jobs */
function jobList(jobs) {
  if (!jobs.length) return empty("Idle", "No task runs on this node.");
  return jobTable(jobs, ["job", "owner", "queue", "progress", "done", "ran"]);
}
