// What a page is given: its place, the cluster at a glance, and feeds that end when it is left.

import { Feed } from "./feed.js";
import { currentPlace, linkTo } from "./place.js";

/** @import { Identity, Status } from "muster/api" */
/** @import { Child } from "./dom.js" */
/** @import { Pace } from "./feed.js" */
/** @import { Place, Query } from "./place.js" */

/** @typedef {() => { title: string, body: Child }} View Describes a page as it is now. */

export class Page {
  #life = new AbortController();
  /** Each feed, with the keys of the query that it depends on. @type {[Feed<any>, string[]][]} */
  #feeds = [];

  /**
   * @param {Place} place
   * @param {{ status: Feed<Status>, identity: Feed<Identity> }} cluster
   * @param {() => void} redraw
   */
  constructor({ path, query }, { status, identity }, redraw) {
    this.path = path;
    this.query = query;
    this.status = status;
    this.identity = identity;
    this.redraw = redraw;
    this.signal = this.#life.signal;
  }

  /**
   * @template T
   * @param {(last: T | undefined) => Promise<T>} load
   * @param {Pace & { keys?: string[] }} [options] A change to one of the query's `keys` loads it anew.
   */
  feed(load, { keys = [], ...pace } = {}) {
    const feed = new Feed(load, { ...pace, signal: this.signal, onChange: this.redraw });
    this.#feeds.push([feed, keys]);
    return feed;
  }

  /** The address of this page with a change to its query. @param {Query} change */
  link(change) {
    return linkTo(this.path, { ...this.query, ...change });
  }

  /** Goes there, unless the page has been left, with no new entry in the history. @param {Query} change */
  set(change) {
    if (this.signal.aborted) return;
    history.replaceState(null, "", this.link(change));
    this.follow(currentPlace().query);
  }

  /** Takes up the query that the address now has. @param {Place["query"]} query */
  follow(query) {
    const old = this.query;
    this.query = query;
    for (const [feed, keys] of this.#feeds) if (keys.some((key) => old[key] !== query[key])) feed.refresh();
    this.redraw();
  }

  /** Loads everything anew, as after an action. */
  refresh() {
    for (const [feed] of this.#feeds) feed.refresh();
  }

  /** Whether the user may change what `owner` has, and see its output. @param {string} owner */
  speaksFor(owner) {
    return this.identity.value?.role === "admin" || this.identity.value?.user === owner;
  }

  close() {
    this.#life.abort();
  }
}
