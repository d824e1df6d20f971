// What tasks wrote, followed as it comes.

import { tabs } from "../../components/controls.js";
import { card, empty } from "../../components/layout.js";
import * as api from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { pause, untilVisible } from "../../lib/waits.js";
import { chosenTask } from "./tasks.js";

/** @import { JobDetail } from "muster/api" */
/** @import { Page } from "../../lib/page.js" */
/** @import { Query } from "../../lib/place.js" */

/** A larger job is read a task at a time. */
const MOST_TASKS = 1_000;
const KEPT_CHARACTERS = 200_000;
/** A smaller page than this means that the reader has caught up, and may rest. */
const FULL_PAGE_BYTES = 256 << 10;
const REST_SECONDS = 0.5;
const RETRY_SECONDS = 2;

// eslint-disable-next-line no-control-regex -- a terminal's escape sequences begin with one
const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/** As a terminal would leave it: without colours, and with only the last state of a line that was redrawn. @param {string} text */
export function plainText(text) {
  const lastState = (/** @type {string} */ line) => line.split("\r").findLast(Boolean) ?? "";
  return text.replace(ESCAPES, "").split("\n").map(lastState).join("\n");
}

/** Reads one stream to its end, into an element of its own. */
class Reader {
  element = Object.assign(document.createElement("pre"), {
    className: "terminal output",
    tabIndex: 0,
    role: "log",
    ariaLive: "off",
  });
  isEnded = false;
  isCut = false;
  /** @type {string | undefined} */
  refusal;
  #text = "";
  #life = new AbortController();

  /** @param {Page} page @param {number} id @param {Query} query */
  constructor(page, id, query) {
    this.#read(id, query, AbortSignal.any([page.signal, this.#life.signal]), page.redraw);
  }

  get isEmpty() {
    return !this.#text;
  }

  stop() {
    this.#life.abort();
  }

  /** @param {number} id @param {Query} query @param {AbortSignal} signal @param {() => void} redraw */
  async #read(id, query, signal, redraw) {
    const decoder = new TextDecoder();
    let cursor;
    for (await untilVisible(signal); !signal.aborted && !this.isEnded; await untilVisible(signal)) {
      try {
        const { bytes, next, gap } = await api.logs(id, { ...query, follow: true, cursor }, signal);
        this.#append(decoder.decode(bytes, { stream: Boolean(next) }) + (gap && `\n[${gap}]\n`));
        [cursor, this.isEnded] = [next, !next];
        redraw();
        await pause(bytes.byteLength < FULL_PAGE_BYTES ? REST_SECONDS : 0, signal);
      } catch (error) {
        const problem = api.Problem.from(error);
        if (!problem.isOutage) [this.refusal, this.isEnded] = [problem.message, true];
        redraw();
        await pause(RETRY_SECONDS, signal);
      }
    }
  }

  /** Stays at the end, unless the user has scrolled away from it. @param {string} more */
  #append(more) {
    if (!more) return;
    const { element } = this;
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 8;
    this.isCut ||= this.#text.length + more.length > KEPT_CHARACTERS;
    this.#text = (this.#text + more).slice(-KEPT_CHARACTERS);
    const [old, text] = [element.textContent ?? "", plainText(this.#text)];
    // Adding to it, where that will do, keeps the user's selection.
    if (text.startsWith(old)) element.append(text.slice(old.length));
    else element.textContent = text;
    element.normalize();
    if (isAtEnd) element.scrollTop = element.scrollHeight;
  }
}

/** @param {Page} page @param {number} id */
export function output(page, id) {
  /** @type {{ mark: string, reader: Reader, unsuccessful: number } | undefined} */
  let current;

  /** @param {JobDetail} job */
  function readerFor(job) {
    const query = { ...chosenTask(page), attempt: page.query.attempt, stream: page.query.stream };
    const [mark, unsuccessful] = [JSON.stringify(query), job.tasks.failed + job.tasks.cancelled];
    const wasRetried = current && unsuccessful < current.unsuccessful;
    if (current?.mark !== mark || wasRetried) {
      current?.reader.stop();
      current = { mark, reader: new Reader(page, id, query), unsuccessful };
    }
    current.unsuccessful = unsuccessful;
    return current.reader;
  }

  /** @param {JobDetail} job */
  function content(job) {
    if (!page.identity.value) return null;
    if (!page.speaksFor(job.owner))
      return empty("This output is private", `Only ${job.owner} and admins may read it.`);
    if (!chosenTask(page) && format.total(job.tasks) > MOST_TASKS) {
      current?.reader.stop();
      current = undefined;
      return empty("Choose a task", "Open one in the map or in the list to read its output.");
    }
    const reader = readerFor(job);
    if (reader.refusal) return empty("Nothing to show", reader.refusal);
    const { task, attempt } = page.query;
    const source = task ? `Task ${task}${attempt ? `, attempt ${attempt}` : ""}` : "All tasks, in order";
    const state = !reader.isEnded ? "following" : reader.isEmpty ? "nothing was written" : "complete";
    const cut = reader.isCut && [
      " · only the end is shown; ",
      h("code", {}, `muster logs ${id}`),
      " has all",
    ];
    return [reader.element, h("p.muted.small", {}, `${source} · ${state}`, cut)];
  }

  return (/** @type {JobDetail} */ job) => {
    const streams = tabs(
      page,
      "stream",
      "Stream",
      [
        ["", "stdout"],
        ["stderr", "stderr"],
      ],
      {},
    );
    return card("Output", { tools: page.speaksFor(job.owner) && streams }, content(job));
  };
}
