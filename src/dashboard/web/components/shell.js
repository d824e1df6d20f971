// What is around every page: the navigation, and word of the connection.

import { h } from "../lib/dom.js";
import { linkTo } from "../lib/place.js";
import * as format from "../lib/format.js";
import { isDark, toggleTheme } from "../lib/theme.js";
import { icon } from "./icons.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Page } from "../lib/page.js" */

const SECTIONS = /** @type {const} */ ([
  ["", "overview", "Overview"],
  ["jobs", "jobs", "Jobs"],
  ["nodes", "nodes", "Nodes"],
  ["queues", "queues", "Queues and users"],
  ["reservations", "reservations", "Reservations"],
  ["volunteers", "volunteers", "Volunteers"],
]);

/** @param {Page} page @param {Child} body */
export function shell(page, body) {
  const trouble = troubleOf(page.status);
  const skip = () => document.querySelector("main")?.focus();
  return [
    h("button.skip", { onclick: skip }, "Skip to the page"),
    h("header.sidebar", {}, brand(), navigation(page.path), footer(page, !trouble)),
    h(
      "main",
      { tabindex: -1, class: trouble && "stale" },
      trouble && banner(trouble, page.status.time),
      h("div.page", { key: page }, body),
    ),
  ];
}

const brand = () => h("a.brand", { href: "#/" }, h("img", { src: "logo.svg", alt: "" }), "Muster");

/** @param {string} current */
function navigation(current) {
  const links = SECTIONS.map(([path, picture, label]) => {
    const isCurrent = current.split("/")[0] === path;
    const attributes = { href: linkTo(path), title: label, "aria-current": isCurrent && "page" };
    return h("a", attributes, icon(picture), h("span", {}, label));
  });
  return h("nav", { "aria-label": "Pages" }, links);
}

/** @param {Page} page @param {boolean} isLive */
function footer({ identity, status, redraw }, isLive) {
  const state = !isLive ? "Disconnected" : status.value ? "Live" : "Connecting";
  const toggle = () => {
    toggleTheme();
    redraw();
  };
  const label = isDark() ? "Use light colours" : "Use dark colours";
  return h(
    "div.session",
    {},
    h(
      "div",
      {},
      h("div.connection", { class: state.toLowerCase(), role: "status" }, state),
      h("div.who", {}, identity.value?.user, identity.value?.role === "admin" && " · admin"),
    ),
    h("button.square", { onclick: toggle, "aria-label": label, title: label }, icon("theme")),
  );
}

/** @param {Page["status"]} status @returns {[string, Child] | undefined} */
function troubleOf({ problem, isLate }) {
  const command = (/** @type {string} */ words) => h("code", {}, `muster ${words}`);
  if (problem?.code === "stopped") {
    return [
      "The dashboard has stopped.",
      ["Run ", command("dashboard"), " again, and open its new address."],
    ];
  }
  if (problem?.code === "unauthenticated") {
    return ["The cluster no longer takes your token.", ["Run ", command("login"), ", then a new dashboard."]];
  }
  if (problem || isLate) {
    const detail = problem ? `${problem.message}.` : "Its servers may be down, or electing a leader.";
    return ["The cluster does not answer.", [detail, " This page goes on as soon as it does."]];
  }
}

/** @param {[string, Child]} trouble @param {Date | undefined} time */
function banner([headline, advice], time) {
  const age = time && ` What you see is from ${format.clock(time)}.`;
  return h("div.notice.bad.outage", { role: "alert" }, h("strong", {}, headline), " ", advice, age);
}
