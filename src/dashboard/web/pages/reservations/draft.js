// A reservation in the making. Each change is tried on the cluster as a dry run.

import * as api from "../../lib/api.js";
import { pause } from "../../lib/waits.js";
import { localText } from "./days.js";

/** @import { ReservationSpec, ReservationView } from "muster/api" */
/** @import { Page } from "../../lib/page.js" */
/** @import { Window } from "./days.js" */

const TYPING_PAUSE_SECONDS = 0.25;
/** A window that has begun is moved on to the next multiple of this that leaves time to fill in the form. */
const SOONEST_MS = 5 * 60_000;

export class Draft {
  /** As they stand in the form. */
  fields = {
    name: "",
    queue: "",
    start: "",
    end: "",
    duration: "",
    count: "1",
    cpus: "1",
    memory: "",
    gpus: "",
  };
  isOpen = false;
  /** What the cluster would book. @type {ReservationView | undefined} */
  preview;
  /** Or why it would not. @type {string | undefined} */
  problem;

  #page;
  /** It stays until the draft is booked, so that asking twice books once. */
  #id = newId();
  #trial = new AbortController();

  /** @param {Page} page */
  constructor(page) {
    this.#page = page;
  }

  /** @param {Window} window */
  open({ start, end }) {
    const soonest = new Date(Math.ceil(Date.now() / SOONEST_MS + 0.5) * SOONEST_MS);
    this.isOpen = true;
    this.#page.set({ id: null });
    this.change({
      start: localText(start < soonest && soonest < end ? soonest : start),
      end: localText(end),
    });
  }

  close() {
    this.isOpen = false;
    this.#forget();
  }

  /** @returns {Window | undefined} */
  window() {
    const [start, end] = [new Date(this.fields.start), new Date(this.fields.end)];
    return this.isOpen && start < end ? { start, end } : undefined;
  }

  /** @param {Partial<Draft["fields"]>} change */
  async change(change) {
    Object.assign(this.fields, change);
    const signal = this.#forget();
    await pause(TYPING_PAUSE_SECONDS, signal);
    if (signal.aborted) return;
    const outcome = await this.#send({ dry_run: true }).then(
      (preview) => ({ preview }),
      (error) => ({ problem: api.Problem.from(error).message }),
    );
    if (signal.aborted) return;
    Object.assign(this, outcome);
    this.#page.redraw();
  }

  async book() {
    const { id } = await this.#send({ dry_run: false });
    [this.#id, this.fields.name] = [newId(), ""];
    this.close();
    this.#page.set({ id });
  }

  /** Drops the last answer, and any that is on its way. */
  #forget() {
    this.#trial.abort();
    [this.#trial, this.preview, this.problem] = [new AbortController(), undefined, undefined];
    this.#page.redraw();
    return this.#trial.signal;
  }

  /** @param {{ dry_run: boolean }} query */
  async #send(query) {
    const window = this.window();
    if (!window) throw new api.Problem("invalid", "the window must start before it ends");
    return api.reserve(this.#id, specOf(this.fields, window), query);
  }
}

/** Sizes and durations go as they were typed, and the server reads them. @param {Draft["fields"]} fields @param {Window} window @returns {ReservationSpec} */
function specOf({ name, queue, duration, count, cpus, memory, gpus }, { start, end }) {
  const stage = {
    count: Number(count),
    cpus: cpus ? Number(cpus) : undefined,
    memory: memory.trim() || undefined,
    resources: Number(gpus) ? { gpu: Number(gpus) } : undefined,
    duration: duration.trim() || (end.getTime() - start.getTime()) / 1000,
  };
  const [arrival, deadline] = [start.toISOString(), end.toISOString()];
  return { name: name || undefined, queue: queue || undefined, arrival, deadline, stages: [stage] };
}

function newId() {
  return `r-${crypto.randomUUID().slice(-12)}`;
}
