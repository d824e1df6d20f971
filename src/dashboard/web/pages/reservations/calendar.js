// Days side by side with what is booked in them. Dragging over them draws a window.

import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { at, DAY_MINUTES, inLanes, localText, partOfDay, touches, windowsOf } from "./days.js";

/** @import { ReservationView } from "muster/api" */
/** @import { Page } from "../../lib/page.js" */
/** @import { Window } from "./days.js" */
/** @import { Draft } from "./draft.js" */

const SNAP_MINUTES = 30;

/** @typedef {PointerEvent & { currentTarget: HTMLElement, target: Element }} Pointer */

/** @param {Page} page @param {Draft} draft */
export function calendar(page, draft) {
  /** Where a drag began and where it is now. @type {{ first: Window, last: Window } | undefined} */
  let drag;

  /** @returns {Window | undefined} */
  function dragged() {
    if (!drag) return undefined;
    const [early, late] =
      drag.first.start <= drag.last.start ? [drag.first, drag.last] : [drag.last, drag.first];
    return { start: early.start, end: late.end };
  }

  /** @param {Date[]} days */
  function listeners(days) {
    /** @param {typeof drag} next */
    const set = (next) => {
      drag = next;
      page.redraw();
    };
    return {
      onpointerdown(/** @type {Pointer} */ event) {
        if (event.button !== 0 || event.target.closest("a")) return;
        event.currentTarget.setPointerCapture(event.pointerId);
        set({ first: cellAt(event, days), last: cellAt(event, days) });
      },
      onpointermove: (/** @type {Pointer} */ event) => drag && set({ ...drag, last: cellAt(event, days) }),
      onpointercancel: () => set(undefined),
      onpointerup() {
        const window = dragged();
        set(undefined);
        if (window) draft.open(window);
      },
    };
  }

  /** @param {Date} day @param {ReservationView[]} reservations */
  function column(day, reservations) {
    const now = new Date();
    const booked = reservations.flatMap((it) =>
      windowsOf(it.allocation).map((window) => ({ ...window, it })),
    );
    const blocks = inLanes(booked.filter((window) => touches(window, day))).map(
      ({ it, lane, lanes, ...window }) => {
        const style = { ...extent(window, day), left: `${(100 * lane) / lanes}%`, width: `${100 / lanes}%` };
        return block(page, it, window, style);
      },
    );
    const chosen = dragged() ?? draft.window();
    const offered = drag ? [] : windowsOf(draft.preview?.allocation ?? []);
    const tone = drag ? "" : draft.problem ? "refused" : draft.preview && "granted";
    return h(
      "div.day",
      { "data-day": localText(day).slice(0, 10) },
      h("div.past", {
        class: touches({ start: now, end: now }, day) && "today",
        style: { height: `${100 * partOfDay(day, now)}%` },
      }),
      blocks,
      offered
        .filter((window) => touches(window, day))
        .map((window) => h("div.offer", { style: extent(window, day) })),
      chosen &&
        touches(chosen, day) &&
        h("div.chosen", { class: tone, style: extent(chosen, day) }, times(chosen)),
    );
  }

  return (/** @type {Date[]} */ days, /** @type {ReservationView[]} */ reservations) => {
    const today = new Date().toDateString();
    const hours = Array.from({ length: 12 }, (_, place) =>
      h("span", {}, `${String(2 * place).padStart(2, "0")}:00`),
    );
    return h(
      "div.calendar",
      {},
      h(
        "div.dates",
        {},
        days.map((day) =>
          h("span", { "aria-current": day.toDateString() === today && "date" }, format.day(day)),
        ),
      ),
      h("div.hours", { "aria-hidden": "true" }, hours),
      h(
        "div.days",
        listeners(days),
        days.map((day) => column(day, reservations)),
      ),
    );
  };
}

/** The half hour under the pointer, or nearest to it. @param {Pointer} event @param {Date[]} days @returns {Window} */
function cellAt({ currentTarget, clientX, clientY }, days) {
  const { left, top, width, height } = currentTarget.getBoundingClientRect();
  const step = (/** @type {number} */ part, /** @type {number} */ steps) =>
    Math.max(0, Math.min(steps - 1, Math.floor(part * steps)));
  const day = days[step((clientX - left) / width, days.length)];
  const minutes = SNAP_MINUTES * step((clientY - top) / height, DAY_MINUTES / SNAP_MINUTES);
  return { start: at(day, minutes), end: at(day, minutes + SNAP_MINUTES) };
}

/** @param {Window} window @param {Date} day */
function extent({ start, end }, day) {
  return {
    top: `${100 * partOfDay(day, start)}%`,
    height: `${100 * (partOfDay(day, end) - partOfDay(day, start))}%`,
  };
}

/** @param {Window} window */
const times = ({ start, end }) => `${format.clock(start)}–${format.clock(end)}`;

/** @param {Page} page @param {ReservationView} it @param {Window} window @param {Record<string, string>} style */
function block(page, it, window, style) {
  const [name, size] = [it.name ?? it.id, format.resources(it.allocation[0])];
  const attributes = {
    href: page.link({ id: it.id }),
    class: [it.state, it.owner === page.identity.value?.user && "own"].filter(Boolean).join(" "),
    title: `${name}, by ${it.owner}: ${times(window)}, ${size}`,
    "aria-current": page.query.id === it.id && "true",
    style,
  };
  return h("a.booking", attributes, h("bdi", {}, name), h("span", {}, it.owner), h("span", {}, size));
}
