// The calendar of reservations, where dragging a window previews and books it.

import { Actions } from "../../components/controls.js";
import { icon } from "../../components/icons.js";
import { card, heading, loaded, notice } from "../../components/layout.js";
import * as api from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { calendar } from "./calendar.js";
import { at, dayAfter, localText } from "./days.js";
import { Draft } from "./draft.js";
import { details, form } from "./panel.js";

/** @import { ReservationView } from "muster/api" */
/** @import { Page, View } from "../../lib/page.js" */

const MOST_SHOWN = 300;
const phone = matchMedia("(max-width: 720px)");

/** @param {Page} page @returns {View} */
export function reservationsPage(page) {
  /** A week from the day in the address, or from today. A phone has room for three days. */
  function days() {
    const named = new Date(`${page.query.from}T00:00`);
    const first = at(Number.isNaN(named.getTime()) ? new Date() : named, 0);
    return Array.from({ length: phone.matches ? 3 : 7 }, (_, place) => dayAfter(first, place));
  }
  function load() {
    const [first] = days();
    return api.reservations({
      start: first.toISOString(),
      end: dayAfter(first, 7).toISOString(),
      limit: MOST_SHOWN + 1,
    });
  }
  const booked = page.feed(load, { keys: ["from"], every: 5 });
  const chosen = page.feed(async () => (page.query.id ? api.reservation(page.query.id) : null), {
    keys: ["id"],
    every: 5,
  });
  const queues = page.feed(api.queues, { every: 60 });
  const [draft, actions] = [new Draft(page), new Actions(page)];
  const grid = calendar(page, draft);
  phone.addEventListener("change", page.redraw, { signal: page.signal });

  /** The keyboard's way to a window. */
  function begin() {
    const hour = new Date().getHours() + 1;
    draft.open({ start: at(new Date(), hour * 60), end: at(new Date(), (hour + 1) * 60) });
    queueMicrotask(() => document.getElementById("first-field")?.focus());
  }

  /** @param {Date[]} shown */
  function tools(shown) {
    const moved = (/** @type {number} */ by) =>
      page.link({ from: localText(dayAfter(shown[0], by)).slice(0, 10) });
    return [
      h("a.button.square", { href: moved(-shown.length), "aria-label": "Earlier days" }, icon("previous")),
      h("a.button", { href: page.link({ from: null }) }, "Today"),
      h("a.button.square", { href: moved(shown.length), "aria-label": "Later days" }, icon("next")),
      h("button.primary", { onclick: begin }, "New reservation"),
    ];
  }

  function panel() {
    if (page.query.id) return loaded(chosen, (it) => it && details(page, it, actions));
    return draft.isOpen ? form(draft, queues.value ?? [], actions) : agenda(page, booked.value ?? []);
  }

  return () => {
    const shown = days();
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const isCut = (booked.value?.length ?? 0) > MOST_SHOWN;
    const body = [
      heading(
        "Reservations",
        `${format.day(shown[0])} to ${format.day(shown[shown.length - 1])} · times in ${zone}`,
        tools(shown),
      ),
      isCut &&
        notice(
          "warning",
          `These days have more than ${MOST_SHOWN} reservations, and only that many are shown.`,
        ),
      h(
        "div.planner",
        { class: (draft.isOpen || page.query.id) && "engaged" },
        h(
          "section.card",
          { "aria-label": "Calendar" },
          loaded(booked, (all) => grid(shown, all.slice(0, MOST_SHOWN))),
        ),
        h("div.stack", {}, actions.failure(), panel()),
      ),
    ];
    return { title: "Reservations", body };
  };
}

/** @param {Page} page @param {ReservationView[]} reservations */
function agenda(page, reservations) {
  const next = reservations
    .flatMap((it) =>
      it.allocation
        .filter((step) => new Date(step.end) > new Date())
        .slice(0, 1)
        .map((step) => ({ it, step })),
    )
    .sort((one, other) => Date.parse(one.step.start) - Date.parse(other.step.start));
  const items = next
    .slice(0, 10)
    .map(({ it, step }) =>
      h(
        "li",
        {},
        h("a", { href: page.link({ id: it.id }) }, it.name ?? it.id),
        h("div.muted", {}, `${format.moment(step.start)} · ${it.owner}`),
      ),
    );
  return card(
    "Coming up",
    { key: "agenda" },
    items.length ? h("ul.steps", {}, items) : h("p", {}, "Nothing is booked in these days."),
    h("p.muted", {}, "Drag over the calendar to see whether a window is free, and to book it."),
  );
}
