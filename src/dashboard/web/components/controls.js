// Searching, choosing and paging, each of which changes the page's address, and buttons that act.

import { Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { notice } from "./layout.js";

/** @import { Page } from "../lib/page.js" */
/** @import { Query } from "../lib/place.js" */

const TYPING_PAUSE_MS = 200;

/** @type {number | undefined} */
let typing;

addEventListener("keydown", (event) => {
  const box = document.querySelector("input[type=search]");
  if (event.key !== "/" || event.target instanceof HTMLInputElement || !(box instanceof HTMLElement)) return;
  event.preventDefault();
  box.focus();
});

/** Sets `search`, and goes back to the first page. @param {Page} page @param {string} label */
export function searchBox(page, label) {
  /** @param {{ target: HTMLInputElement }} event */
  const oninput = ({ target }) => {
    clearTimeout(typing);
    const search = () => page.set({ search: target.value, after: null });
    typing = setTimeout(search, TYPING_PAUSE_MS);
  };
  const attributes = { type: "search", placeholder: label, "aria-label": label, "aria-keyshortcuts": "/" };
  return h("input.search", { ...attributes, maxlength: 64, value: page.query.search ?? "", oninput });
}

/**
 * One of a few values for `key`, as links.
 * @param {Page} page @param {string} key @param {string} label
 * @param {[string, string][]} choices Values with their labels. The default's value is empty.
 * @param {Query} [reset] What else a choice changes.
 */
export function tabs(page, key, label, choices, reset = { after: null }) {
  const links = choices.map(([value, text]) => {
    const isCurrent = (page.query[key] ?? "") === value;
    return h("a", { href: page.link({ ...reset, [key]: value }), "aria-current": isCurrent && "true" }, text);
  });
  return h("div.tabs", { role: "group", "aria-label": label }, links);
}

/** One of many. @param {Page} page @param {string} key @param {string} label @param {string[]} values */
export function chooser(page, key, label, values) {
  const value = page.query[key] ?? "";
  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = ({ target }) => page.set({ [key]: target.value, after: null });
  const options = [...new Set(["", ...values, value])].map((it) =>
    h("option", { value: it }, it || `Any ${key}`),
  );
  return h("select", { "aria-label": label, value, onchange }, options);
}

/**
 * Splits rows that were asked for with one to spare into those shown and the links to other pages.
 * @template T
 * @param {Page} page @param {T[]} rows @param {number} length @param {(last: T) => string | number} cursor
 */
export function paged(page, rows, length, cursor) {
  const first = page.query.after && h("a.button", { href: page.link({ after: null }) }, "First page");
  const next =
    rows.length > length &&
    h("a.button", { href: page.link({ after: cursor(rows[length - 1]) }) }, "Next page");
  return { shown: rows.slice(0, length), pager: (first || next) && h("div.pager", {}, first, next) };
}

/** Buttons that change something in the cluster, one at a time. */
export class Actions {
  #page;
  #isBusy = false;
  /** The question that has been put, for a change that cannot be undone. @type {string | undefined} */
  #asked;
  /** @type {Problem | undefined} */
  #problem;

  /** @param {Page} page */
  constructor(page) {
    this.#page = page;
  }

  /** @param {string} label @param {() => Promise<unknown>} act @param {string} [style] */
  button(label, act, style) {
    return h(
      "button",
      { class: style, "aria-disabled": this.#isBusy && "true", onclick: () => this.run(act) },
      label,
    );
  }

  /**
   * The first press turns it into the `question`, in place, so that the focus stays on it.
   * @param {string} label @param {string} question @param {() => Promise<unknown>} act
   */
  confirmed(label, question, act) {
    /** @param {string} [asked] */
    const ask = (asked) => {
      this.#asked = asked;
      this.#page.redraw();
    };
    const isAsked = this.#asked === question;
    // The second click of a double click is no answer.
    const onclick = (/** @type {MouseEvent} */ { detail }) =>
      isAsked && detail < 2 ? this.run(act) : ask(question);
    const onkeydown = (/** @type {KeyboardEvent} */ { key }) => key === "Escape" && ask();
    return [
      h("button.danger", { class: isAsked && "primary", onclick, onkeydown }, isAsked ? question : label),
      isAsked && h("button", { onclick: () => ask() }, "Keep it"),
    ];
  }

  /** Why the last one failed, if it did. */
  failure() {
    return this.#problem && notice("bad", this.#problem.message);
  }

  /** @param {() => Promise<unknown>} act */
  async run(act) {
    if (this.#isBusy) return;
    [this.#isBusy, this.#asked, this.#problem] = [true, undefined, undefined];
    this.#page.redraw();
    this.#problem = await act().then(() => undefined, Problem.from);
    this.#isBusy = false;
    this.#page.refresh();
    this.#page.redraw();
  }
}
