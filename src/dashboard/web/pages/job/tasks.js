// A page of a job's tasks, each with its attempts and their verdicts.

import { chooser, paged } from "../../components/controls.js";
import { badge, card, empty, loaded, nodeLink } from "../../components/layout.js";
import { table } from "../../components/table.js";
import { STATES } from "../../components/bars.js";
import * as api from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { whenChanged } from "./changes.js";

/** @import { AttemptView, JobDetail, TaskView } from "muster/api" */
/** @import { Page } from "../../lib/page.js" */

const PAGE_LENGTH = 12;
/** A task's last few. Its own link shows all. */
const MOST_ATTEMPTS = 5;
/** From this exit code on, it may not be the program's own. */
const COULD_NOT_RUN = 126;

/** @param {TaskView} task */
const nameOf = ({ group, index }) => `${group}/${index}`;

/** The task that the address names, as the API's queries want it. @param {Page} page */
export function chosenTask({ query }) {
  const [group, task] = query.task?.split("/") ?? [];
  return task === undefined ? undefined : { group, task };
}

/** @param {Page} page @param {number} id */
export function taskList(page, id) {
  function load() {
    const { group, state, after } = page.query;
    return api.tasks(id, chosenTask(page) ?? { group, state, after, limit: PAGE_LENGTH + 1 });
  }
  const { feed, note } = whenChanged(page, load, ["group", "state", "after", "task"]);

  /** @param {TaskView} task */
  function attempts(task) {
    if (!task.attempts.length) return h("span.muted", {}, task.reason ?? "None yet");
    const all = [...task.attempts, ...(task.comparisons ?? [])].sort(
      (one, other) => one.number - other.number,
    );
    const shown = page.query.task ? all : all.slice(-MOST_ATTEMPTS);
    const link = (/** @type {number} */ number) => page.link({ task: nameOf(task), attempt: number });
    return [
      h(
        "ol.attempts",
        {},
        shown.map((it) => attempt(it, link(it.number), task)),
      ),
      task.reason && h("span.muted", {}, task.reason),
    ];
  }

  /** @param {TaskView[]} rows */
  function list(rows) {
    if (!rows.length) return empty("No task matches", "Choose another state or group.");
    const { shown, pager } = paged(page, rows, PAGE_LENGTH, nameOf);
    return [
      table(shown, nameOf, [
        [
          "Task",
          (task) => h("a.name", { href: page.link({ task: nameOf(task), attempt: null }) }, nameOf(task)),
        ],
        ["State", (task) => badge(task.state)],
        ["Attempts", attempts, "wrap"],
      ]),
      !page.query.task && pager,
    ];
  }

  return (/** @type {JobDetail} */ job) => {
    note(job);
    const tools = page.query.task
      ? h("a", { href: page.link({ task: null, attempt: null }) }, "List all tasks")
      : [
          job.groups.length > 1 &&
            chooser(
              page,
              "group",
              "Group",
              job.groups.map((group) => group.name),
            ),
          chooser(page, "state", "State", [...STATES]),
        ];
    return card("Tasks", { tools }, loaded(feed, list));
  };
}

/** @param {AttemptView} it @param {string} href @param {TaskView} task */
function attempt(it, href, task) {
  const facts = [
    it.slot != null && `slot ${it.slot}`,
    format.elapsed(it.started, it.finished),
    it.exit_code && `exit code ${it.exit_code}`,
    it.message,
  ];
  return h(
    "li",
    {},
    h("a.id", { href, "aria-label": `Output of attempt ${it.number}` }, `#${it.number}`),
    nodeLink(it.node),
    h("span.muted", {}, facts.filter(Boolean).join(" · ")),
    it.verdict === "comparison" ? comparison(it) : outcome(it, task),
  );
}

/** @param {AttemptView} it @param {TaskView} task */
function outcome(it, task) {
  return [
    (task.attempts.length > 1 || it.state !== task.state) && badge(it.state),
    it.verdict === "pending"
      ? it.finished && h("span.tag", {}, "no verdict yet")
      : it.verdict && badge(it.verdict),
    it.accepted && h("span.tag", {}, "accepted"),
  ];
}

/** A run of the `compare` program, whose status is its answer. @param {AttemptView} it */
function comparison({ state, exit_code: exitCode }) {
  const saysNo = state === "failed" && Number(exitCode) > 0 && Number(exitCode) < COULD_NOT_RUN;
  const answer = state === "succeeded" ? "they agree" : saysNo && "they differ";
  return [h("span.tag", {}, "comparison", answer && `: ${answer}`), !answer && badge(state)];
}
