// A value that is kept current by asking again.

import { Problem } from "./api.js";
import { pause, untilVisible } from "./waits.js";

/**
 * @typedef {object} Pace
 * @property {number} [every] Seconds between calls, at least.
 * @property {number} [atMost] And at most.
 */

/** A pause is this many times as long as the call before it, so a cluster that is busy is asked less. */
const REST = 50;
/** Seconds after which a call that has not been answered counts as late. */
const PATIENCE = 3;
const RETRY_SECONDS = 2;

/** @template T */
export class Feed {
  /** The last answer, which stays through an outage. @type {T | undefined} */
  value;
  /** Why the last call failed, if it did. @type {Problem | undefined} */
  problem;
  /** When the last answer came. @type {Date | undefined} */
  time;
  isLate = false;

  #load;
  #options;
  #round = new AbortController();

  /**
   * @param {(last: T | undefined) => Promise<T>} load
   * @param {Pace & { signal: AbortSignal, onChange: () => void }} options
   */
  constructor(load, options) {
    this.#load = load;
    this.#options = { every: 2, atMost: Math.max(10, 5 * (options.every ?? 0)), ...options };
    options.signal.addEventListener("abort", () => this.#round.abort());
    queueMicrotask(() => this.refresh());
  }

  /** Asks at once, and disregards any call that is under way. */
  refresh() {
    this.#round.abort();
    this.#round = new AbortController();
    if (!this.#options.signal.aborted) this.#run(this.#round.signal);
  }

  /** @param {AbortSignal} signal */
  async #run(signal) {
    const { every, atMost } = this.#options;
    for (await untilVisible(signal); !signal.aborted; await untilVisible(signal)) {
      const start = performance.now();
      await this.#ask(signal);
      const rest = Math.min(Math.max(every, (REST * (performance.now() - start)) / 1000), atMost);
      await pause(this.problem?.isOutage ? RETRY_SECONDS : rest, signal);
    }
  }

  /** @param {AbortSignal} signal */
  async #ask(signal) {
    /** @param {Partial<Feed<T>>} change */
    const note = (change) => {
      if (signal.aborted) return;
      Object.assign(this, change);
      this.#options.onChange();
    };
    const timer = setTimeout(() => note({ isLate: true }), PATIENCE * 1000);
    try {
      note({ value: await this.#load(this.value), problem: undefined, time: new Date(), isLate: false });
    } catch (error) {
      const problem = Problem.from(error);
      note({ value: problem.isOutage ? this.value : undefined, problem, isLate: false });
    }
    clearTimeout(timer);
  }
}
