// The columns that lists of jobs are made of.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { linkTo } from "../lib/place.js";
import { progress } from "./bars.js";
import { badge } from "./layout.js";
import { table } from "./table.js";

/** @import { JobSummary } from "muster/api" */
/** @import { Column } from "./table.js" */

/** @param {JobSummary} job */
export const jobBadge = (job) => badge(job.held ? "held" : job.state);

/** @satisfies {Record<string, Column<JobSummary>>} */
const COLUMNS = {
  job: ["Job", name, "lead"],
  state: ["State", jobBadge],
  owner: ["Owner", (job) => job.owner, "spare"],
  queue: ["Queue", (job) => job.queue, "spare"],
  progress: ["Progress", (job) => progress(job.tasks), "bar"],
  done: ["Finished", done, "figure spare"],
  size: ["Tasks", (job) => format.number(format.total(job.tasks)), "figure"],
  submitted: ["Submitted", (job) => format.moment(job.submitted), "figure spare muted"],
  waited: ["Waiting for", (job) => format.elapsed(job.submitted), "figure"],
  ran: ["Time", (job) => (job.started ? format.elapsed(job.started, job.finished) : "–"), "figure spare"],
};

/** @param {JobSummary[]} jobs @param {(keyof COLUMNS)[]} columns */
export function jobTable(jobs, columns) {
  return table(
    jobs,
    (job) => job.id,
    columns.map((column) => COLUMNS[column]),
  );
}

/** @param {JobSummary} job */
function name(job) {
  const attributes = { href: linkTo(`jobs/${job.id}`), title: job.reason ?? job.name };
  const kind = job.kind !== "batch" && h("span.tag", {}, job.kind);
  return h("a.name", attributes, h("span.id", {}, job.id), h("bdi", {}, job.name), kind);
}

/** @param {JobSummary} job */
function done({ tasks }) {
  return [
    format.number(format.finished(tasks)),
    h("span.muted", {}, ` / ${format.number(format.total(tasks))}`),
  ];
}
