// One job: how far it is, what holds it back, and what its tasks did and wrote.

import { legend, progress, STATES } from "../../components/bars.js";
import { Actions } from "../../components/controls.js";
import { jobBadge } from "../../components/job-table.js";
import { card, facts, heading, loaded, notice } from "../../components/layout.js";
import * as api from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { linkTo } from "../../lib/place.js";
import { failures, groups, members } from "./details.js";
import { graph, MOST_GROUPS } from "./graph.js";
import { output } from "./output.js";
import { taskMap } from "./task-map.js";
import { taskList } from "./tasks.js";
import { why } from "./why.js";

/** @import { JobDetail } from "muster/api" */
/** @import { Page, View } from "../../lib/page.js" */

/** @param {Page} page @param {string} digits @returns {View} */
export function jobPage(page, digits) {
  const id = Number(digits);
  const feed = page.feed(() => api.job(id, { groups: MOST_GROUPS + 1 }), { every: 1 });
  const actions = new Actions(page);
  const parts = {
    why: why(page, id),
    map: taskMap(page, id),
    tasks: taskList(page, id),
    output: output(page, id),
  };

  /** @param {JobDetail} job */
  function show(job) {
    const waiting = parts.why(job);
    const tools = [waiting.button, page.speaksFor(job.owner) && buttons(job, actions)];
    return [
      heading([h("bdi", {}, job.name), jobBadge(job)], subtitle(job), tools),
      actions.failure(),
      job.reason && notice("plain", job.reason[0].toUpperCase(), job.reason.slice(1)),
      job.service?.update_stopped &&
        notice("warning", "The last update was stopped: ", job.service.update_stopped),
      summary(job),
      waiting.card,
      graph(page, job),
      failures(page, job),
      parts.map(job),
      h("div.columns", { id: "tasks" }, parts.tasks(job), parts.output(job)),
      members(job),
      groups(job),
    ];
  }

  revealChoices(page);
  return () => ({ title: feed.value ? `${id} ${feed.value.name}` : `Job ${id}`, body: loaded(feed, show) });
}

/** A task or a group that is chosen higher up is shown further down. @param {Page} page */
function revealChoices(page) {
  /** @param {HashChangeEvent} event */
  function reveal({ oldURL }) {
    const old = new URLSearchParams(oldURL.split("?")[1]);
    const isChosen = ["task", "group"].some((key) => page.query[key] && page.query[key] !== old.get(key));
    if (isChosen) document.getElementById("tasks")?.scrollIntoView({ block: "nearest" });
  }
  addEventListener("hashchange", reveal, { signal: page.signal });
}

/** @param {JobDetail} job */
function subtitle({ id, kind, owner, queue }) {
  const filter = (/** @type {string} */ key, /** @type {string} */ value) =>
    h("a", { href: linkTo("jobs", { [key]: value }) }, value);
  return [`Job ${id} · ${kind} · by `, filter("owner", owner), " in ", filter("queue", queue)];
}

/** @param {JobDetail} job @param {Actions} actions */
function buttons({ id, finished, held, tasks }, actions) {
  const mayRetry = tasks.failed > 0 || (finished && tasks.cancelled > 0);
  return [
    mayRetry && actions.button("Retry", () => api.act(id, "retry"), "primary"),
    !finished && actions.button(held ? "Release" : "Hold", () => api.act(id, held ? "release" : "hold")),
    !finished && actions.confirmed("Cancel", `Cancel job ${id}?`, () => api.act(id, "cancel")),
  ];
}

/** @param {JobDetail} job */
function summary(job) {
  const { tasks, gang, service } = job;
  const [done, all] = [format.finished(tasks), format.total(tasks)];
  const [figure, words] = service
    ? [`${service.steady} of ${service.processes}`, " processes are steady"]
    : [
        format.percent(format.ratio(done, all)),
        ` ${format.number(done)} of ${format.counted(all, "task")} finished`,
      ];
  return card(
    "Progress",
    { class: "summary" },
    h(
      "div.headline",
      {},
      h("p.share", {}, h("b", {}, figure), h("span.muted", {}, words)),
      legend(STATES.map((state) => [state, tasks[state]])),
    ),
    progress(tasks),
    facts([
      ["Submitted", format.moment(job.submitted)],
      ["Waited", format.elapsed(job.submitted, job.started ?? job.finished)],
      [job.finished ? "Ran" : "Running for", job.started && format.elapsed(job.started, job.finished)],
      ["Finished", job.finished && format.moment(job.finished)],
      ["CPU time", Number(job.cpu_time) > 0 && format.duration(Number(job.cpu_time))],
      ["Peak memory", Number(job.peak_memory) > 0 && format.bytes(Number(job.peak_memory))],
      ["Priority", job.priority],
      ["Version", service && `${service.version}${service.updating ? ", updating" : ""}`],
      ["Restarts", gang ? `${gang.restarts} of ${gang.max_restarts}` : service?.restarts],
    ]),
  );
}
