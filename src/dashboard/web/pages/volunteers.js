// Those who lend machines, and the track record of each host.

import { paged } from "../components/controls.js";
import { badge, card, code, empty, facts, heading, loaded, nodeLink } from "../components/layout.js";
import { stateOf } from "../components/node-parts.js";
import { table } from "../components/table.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { linkTo } from "../lib/place.js";

/** @import { HostView, VolunteerView, WorkTally } from "muster/api" */
/** @import { Column } from "../components/table.js" */
/** @import { Page, View } from "../lib/page.js" */

const PAGE_LENGTH = 20;
/** Of each volunteer in the list, and on their own page. */
const [HOSTS_IN_LIST, HOSTS_ON_PAGE] = [5, 200];

/** @param {WorkTally} tally */
const credit = (tally) => (Number(tally.credit) ? format.duration(Number(tally.credit)) : "–");

/** @type {Column<HostView>[]} */
const COLUMNS = [
  ["Host", (host) => nodeLink(host.name)],
  [
    "State",
    (host) => [
      badge(host.resting_until ? "resting" : stateOf(host)),
      " ",
      host.reliable && h("span.tag", {}, "reliable"),
    ],
  ],
  ["Tasks / quota", (host) => `${host.tasks} / ${host.quota}`, "figure spare"],
  ["Valid", (host) => format.number(host.valid), "figure"],
  ["Trusted", (host) => format.number(host.trusted), "figure spare"],
  [
    "Invalid",
    (host) => h("span", { class: host.invalid > 0 && "over" }, format.number(host.invalid)),
    "figure",
  ],
  ["Errors", (host) => format.number(host.errors), "figure spare"],
  ["Late", (host) => format.number(host.timeouts), "figure spare"],
  ["Streak", (host) => format.number(host.streak), "figure spare"],
  ["Checked", (host) => format.percent(host.checked), "figure spare"],
  ["Speed", (host) => `${format.number(host.speed)}×`, "figure spare"],
  ["Credit", credit, "figure spare"],
];

/** @param {Page} page @returns {View} */
export function volunteersPage(page) {
  function load() {
    const { name, after } = page.query;
    return api.volunteers({
      name,
      after,
      limit: PAGE_LENGTH + 1,
      hosts: name ? HOSTS_ON_PAGE : HOSTS_IN_LIST,
    });
  }
  const feed = page.feed(load, { keys: ["name", "after"], every: 3 });

  /** @param {VolunteerView[]} rows */
  function list(rows) {
    if (!rows.length && page.query.name) {
      return h("section.card", {}, empty("No such volunteer", `Nobody was invited as ${page.query.name}.`));
    }
    if (!rows.length) {
      const advice = [
        code("muster invite volunteer NAME"),
        " prints an invite for someone who lends a machine.",
      ];
      return h("section.card", {}, empty("No volunteers yet", advice));
    }
    const { shown, pager } = paged(page, rows, PAGE_LENGTH, (volunteer) => volunteer.name);
    return [shown.map(record), pager];
  }

  return () => {
    const all = page.query.name && h("a.button", { href: linkTo("volunteers") }, "All volunteers");
    const subtitle = "A host whose results keep agreeing with others' is given more, and checked less.";
    return { title: "Volunteers", body: [heading("Volunteers", subtitle, all), loaded(feed, list)] };
  };
}

/** @param {VolunteerView} volunteer */
function record(volunteer) {
  const { name, hosts, host_count: count, valid, trusted, invalid } = volunteer;
  const good = valid + trusted;
  return card(
    name,
    {
      key: name,
      class: "volunteer",
      tools: h("a", { href: linkTo("volunteers", { name }) }, format.counted(count, "host")),
    },
    facts([
      ["Good results", format.number(good)],
      ["Agreement", valid + invalid ? format.percent(valid / (valid + invalid)) : "–"],
      ["Invalid", format.number(invalid)],
      ["Errors", format.number(volunteer.errors)],
      ["Late", format.number(volunteer.timeouts)],
      ["Credit", credit(volunteer)],
    ]),
    hosts.length > 0 && table(hosts, (host) => host.name, COLUMNS),
    hosts.length < count &&
      h(
        "p.muted.small",
        {},
        `The first ${hosts.length} hosts. `,
        code(`muster volunteers ${name}`),
        " lists all.",
      ),
  );
}
