// What holds a job back. Each answer costs the cluster a round of scheduling, so it is asked for sparingly.

import { card, loaded } from "../../components/layout.js";
import * as api from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";

/** @import { JobDetail, Why, WhyGroup } from "muster/api" */
/** @import { Feed } from "../../lib/feed.js" */
/** @import { Page } from "../../lib/page.js" */

const SECONDS_BETWEEN = 60;

/** @param {Page} page @param {number} id */
export function why(page, id) {
  /** @type {Feed<Why | null> | undefined} */
  let feed;
  let [isAsked, isWanted, standing] = [false, false, ""];
  const load = async () => (isWanted ? api.why(id) : null);

  function ask() {
    isAsked = true;
    feed?.refresh();
    page.redraw();
  }

  return (/** @type {JobDetail} */ job) => {
    // A job that runs is explained only on request.
    isWanted = job.tasks.pending > 0 && !job.finished && (isAsked || job.tasks.running === 0);
    const now = JSON.stringify([isWanted, job.state, job.reason]);
    if (now !== standing) feed?.refresh();
    standing = now;
    if (!isWanted) {
      return { button: job.tasks.pending > 0 && h("button", { onclick: ask }, "Why waiting?") };
    }
    feed ??= page.feed(load, { every: SECONDS_BETWEEN });
    const tools = [
      feed.time && h("span.muted.small", {}, `As of ${format.clock(feed.time)}`),
      h("button", { onclick: ask }, "Ask again"),
    ];
    return {
      card: card(
        "Why it waits",
        { tools },
        loaded(feed, (answer) => answer && explanation(answer)),
      ),
    };
  };
}

/** @param {Why} answer */
function explanation({ reason, place, line_length: length, expected_start: start, groups }) {
  const outlook = [
    place && `Number ${format.number(place)} of ${format.number(length)} in line`,
    start && `expected to start ${format.moment(start)}`,
  ];
  return [
    h("p.gist", {}, reason),
    h("p.muted", {}, outlook.filter(Boolean).join(" · ")),
    groups.map((group) => answers(group, reason)),
  ];
}

/** @param {WhyGroup} group @param {string} gist */
function answers({ name, pending, reason, nodes }, gist) {
  const counts = nodes.map(({ count, fits, detail }) =>
    h("li", { "data-state": fits }, h("b", {}, format.counted(count, "node")), ": ", detail),
  );
  const title = h(
    "p",
    {},
    h("b", {}, name),
    ` · ${format.number(pending)} pending`,
    !gist.includes(reason) && `: ${reason}`,
  );
  return h("div.answers", {}, title, h("ul.legend", {}, counts));
}
