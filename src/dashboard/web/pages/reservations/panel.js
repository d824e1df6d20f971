// Beside the calendar: the form for a new reservation, or the one that was chosen.

import { badge, card, code, commas, facts, jobLink, nodeLink, notice } from "../../components/layout.js";
import * as api from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";

/** @import { QueueView, ReservationView } from "muster/api" */
/** @import { Actions } from "../../components/controls.js" */
/** @import { Attributes } from "../../lib/dom.js" */
/** @import { Page } from "../../lib/page.js" */
/** @import { Draft } from "./draft.js" */

const MOST_LISTED = 8;

/** @param {Draft} draft @param {QueueView[]} queues @param {Actions} actions */
export function form(draft, queues, actions) {
  /** @param {keyof Draft["fields"]} name */
  const bound = (name) => ({
    value: draft.fields[name],
    oninput: (/** @type {{ target: HTMLInputElement }} */ { target }) =>
      draft.change({ [name]: target.value }),
  });
  /** @param {string} label @param {keyof Draft["fields"]} name @param {Attributes} attributes @param {string} [style] */
  const field = (label, name, attributes, style) =>
    h("label", { class: style }, label, h("input", { ...attributes, ...bound(name) }));
  const options = queues
    .filter((queue) => queue.reservations.reservable && queue.name !== "default")
    .map(({ name }) => h("option", { value: name }, name));
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    if (draft.preview) actions.run(() => draft.book());
  };
  return card(
    "New reservation",
    { key: "form" },
    h(
      "form",
      {
        onsubmit,
        onkeydown: (/** @type {KeyboardEvent} */ { key }) => key === "Escape" && draft.close(),
      },
      field("Name", "name", { placeholder: "optional", id: "first-field" }, "wide"),
      field("Earliest start", "start", { type: "datetime-local" }, "wide"),
      field("Latest end", "end", { type: "datetime-local" }, "wide"),
      field("Duration", "duration", { placeholder: "all of it" }),
      h("label", {}, "Queue", h("select", bound("queue"), h("option", { value: "" }, "default"), options)),
      field("Tasks", "count", { type: "number", min: 1 }),
      field("CPUs each", "cpus", { type: "number", min: 0, step: "any" }),
      field("Memory each", "memory", { placeholder: "such as 8G" }),
      field("GPUs each", "gpus", { type: "number", min: 0, step: "any", placeholder: "0" }),
      h("div.wide", { role: "status" }, verdict(draft)),
      h(
        "div.tools.wide",
        {},
        h("button.primary", { type: "submit", disabled: !draft.preview }, "Book"),
        h("button", { type: "button", onclick: () => draft.close() }, "Discard"),
      ),
    ),
  );
}

/** @param {Draft} draft */
function verdict({ preview, problem }) {
  if (problem) return notice("warning", h("strong", {}, "Not possible: "), problem);
  if (!preview) return notice("plain", "Asking the cluster…");
  return notice(
    "good",
    h("strong", {}, "There is room"),
    ` on ${format.counted(preview.nodes.length, "node")}.`,
    steps(preview),
  );
}

/** @param {ReservationView} reservation */
function steps({ allocation }) {
  const items = allocation.slice(0, MOST_LISTED).map((step) => {
    const end =
      format.day(step.start) === format.day(step.end) ? format.clock(step.end) : format.moment(step.end);
    return h("li", {}, `${format.moment(step.start)} to ${end}`, h("div.muted", {}, format.resources(step)));
  });
  return h("ul.steps", {}, items, allocation.length > MOST_LISTED && h("li", {}, "…"));
}

/** @param {Page} page @param {ReservationView} it @param {Actions} actions */
export function details(page, it, actions) {
  async function remove() {
    await api.unreserve(it.id);
    page.set({ id: null });
  }
  const { repeat } = it.definition;
  return card(
    "Reservation",
    { key: it.id, tools: h("a", { href: page.link({ id: null }) }, "Close") },
    h("h3", {}, h("bdi", {}, it.name ?? it.id), badge(it.state)),
    it.reason && notice("warning", it.reason),
    steps(it),
    facts([
      ["Owner", it.owner],
      ["Queue", it.queue],
      ["Repeats", Number(repeat) > 0 && `every ${format.duration(Number(repeat))}`],
      [
        "Nodes",
        it.nodes.length > 0 && [
          commas(it.nodes.slice(0, MOST_LISTED).map(nodeLink)),
          it.nodes.length > MOST_LISTED && ", …",
        ],
      ],
      ["Jobs", it.jobs.length > 0 && commas(it.jobs.map(jobLink))],
    ]),
    h("p.muted.small", {}, "Run in it with ", code(`muster submit --reservation ${it.id}`)),
    page.speaksFor(it.owner) && h("div.tools", {}, actions.confirmed("Delete", `Delete ${it.id}?`, remove)),
  );
}
