// What queues and users hold, against what they are entitled to.

import { meter } from "../components/bars.js";
import { card, code, heading, loaded } from "../components/layout.js";
import { table } from "../components/table.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { linkTo } from "../lib/place.js";

/** @import { QueueView, Resources, UserView } from "muster/api" */
/** @import { Column } from "../components/table.js" */
/** @import { Page, View } from "../lib/page.js" */

/** @typedef {Map<string, number>} Amounts */

/** @param {Record<string, number | string>} resources @returns {Amounts} */
const amountsOf = (resources) =>
  new Map(Object.entries(resources).map(([name, value]) => [name, Number(value)]));

/** @param {Page} page @returns {View} */
export function queuesPage(page) {
  const [queues, users] = [page.feed(api.queues, { every: 3 }), page.feed(api.users, { every: 3 })];

  return () => {
    const { cpus = 0, memory = 0, resources = {} } = page.status.value?.nodes ?? {};
    const capacity = amountsOf({ cpus, memory, ...resources });
    const hint = [
      "A mark is what is due. Admins set it with ",
      code("muster queue set"),
      " and ",
      code("muster user set"),
      ".",
    ];
    const body = [
      heading("Queues and users", ["A bar is what is held of the whole cluster. ", hint]),
      loaded(queues, (all) =>
        h(
          "div.queues",
          {},
          all.map((queue) => queueCard(queue, capacity)),
        ),
      ),
      card(
        "Users",
        {},
        loaded(users, (all) => userTable(all, capacity)),
      ),
    ];
    return { title: "Queues and users", body };
  };
}

/** @param {string} resource @param {number} all @param {Resources} holding @param {Resources} entitlement */
function standing(resource, all, holding, entitlement) {
  const [held, due] = [holding, entitlement].map((resources) => amountsOf(resources).get(resource) ?? 0);
  const figures = h(
    "span",
    {},
    format.amount(resource, held),
    due > 0 && h("span.muted", {}, ` of ${format.amount(resource, due)} due`),
    due > 0 && held > due && h("span.over", {}, ` +${format.amount(resource, held - due)}`),
  );
  return h(
    "div.use",
    {},
    figures,
    meter(resource, format.ratio(held, all), due ? format.ratio(due, all) : undefined),
  );
}

/** @param {QueueView} queue @param {Amounts} capacity */
function queueCard(queue, capacity) {
  const { name, jobs } = queue;
  const rows = [...capacity].map(([resource, all]) => [
    h("dt", {}, format.resourceName(resource)),
    h("dd", {}, standing(resource, all, queue.held, queue.entitlement)),
  ]);
  const counts = `${format.number(jobs.running)} running, ${format.number(jobs.pending)} pending`;
  return card(
    name,
    { key: name, tools: h("a", { href: linkTo("jobs", { queue: name }) }, counts) },
    h(
      "p.share",
      {},
      h("b", {}, format.percent(Number(queue.share))),
      h("span.muted", {}, ` share · ${format.percent(queue.usage_share)} used recently`),
    ),
    h("dl.standings", {}, rows),
    h(
      "div.tags",
      {},
      rules(queue).map((rule) => rule && h("span.tag", {}, rule)),
    ),
  );
}

/** @param {QueueView} queue */
function rules({ max_time: maxTime, limit, user_limit: userLimit, evict, reservations }) {
  /** @param {Resources} most @param {string} whose */
  const capped = ({ cpus, memory, ...resources }, whose) => {
    const words = format.resources({ cpus, memory, resources });
    return words && `${whose}: ${words} at most`;
  };
  return [
    maxTime ? `${format.duration(Number(maxTime))} at most` : "",
    capped(limit, "all jobs"),
    capped(userLimit, "each user"),
    evict && "priorities evict",
    reservations.reservable && "takes reservations",
  ];
}

/** The heaviest users come first. @param {UserView[]} users @param {Amounts} capacity */
function userTable(users, capacity) {
  /** @type {Column<UserView>[]} */
  const holdings = [...capacity].map(([resource, all]) => [
    format.resourceName(resource),
    (user) => standing(resource, all, user.held, user.guarantee),
    resource === "cpus" ? "gauge" : "gauge spare",
  ]);
  /** @param {UserView} user */
  const name = ({ name: owner, role }) =>
    h("a.name", { href: linkTo("jobs", { owner }) }, owner, role === "admin" && h("span.tag", {}, "admin"));
  return table(
    users.toSorted((one, other) => other.usage_share - one.usage_share),
    (user) => user.name,
    [
      ["User", name],
      ...holdings,
      ["Used recently", (user) => format.percent(user.usage_share), "figure spare"],
      ["Jobs", (user) => format.number(user.jobs), "figure"],
    ],
  );
}
