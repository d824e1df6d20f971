// Feeds that rest while a job stands still.

/** @import { JobDetail } from "muster/api" */
/** @import { Page } from "../../lib/page.js" */

/** Attempts may come and go with no change to the counts. */
const LONGEST_REST_MS = 15_000;

/**
 * Calls `load` only if the job that was last given to `note`, or one of the query's `keys`, has changed.
 * @template T
 * @param {Page} page @param {() => Promise<T>} load @param {string[]} keys
 */
export function whenChanged(page, load, keys) {
  let [progress, state] = ["", ""];
  /** @type {{ mark: string, time: number, value: T } | undefined} */
  let last;

  async function loadIfChanged() {
    const mark = JSON.stringify([progress, keys.map((key) => page.query[key])]);
    if (last?.mark === mark && Date.now() - last.time < LONGEST_REST_MS) return last.value;
    const value = await load();
    last = { mark, time: Date.now(), value };
    return value;
  }
  const feed = page.feed(loadIfChanged, { keys });

  /** @param {JobDetail} job */
  function note(job) {
    progress = JSON.stringify([job.tasks, job.cpu_time]);
    // A job that has finished must not be seen beside tasks that still run.
    if (state && state !== job.state) feed.refresh();
    state = job.state;
  }
  return { feed, note };
}
