// The parts of a job's page that need no call of their own.

import { progress } from "../../components/bars.js";
import { badge, card, nodeLink } from "../../components/layout.js";
import { table } from "../../components/table.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { MOST_GROUPS } from "./graph.js";
import { plainText } from "./output.js";

/** @import { FailureView, GroupView, JobDetail } from "muster/api" */
/** @import { Page } from "../../lib/page.js" */

const MOST_NODES = 64;
const MOST_RANKS = 32;

/** @param {Page} page @param {JobDetail} job */
export function failures(page, job) {
  const all = job.failures.length || !job.gang?.cause ? job.failures : [job.gang.cause];
  /** @param {FailureView} failure */
  const item = ({ group, index, state, node, exit_code: exitCode, message, stderr_tail: tail }) =>
    h(
      "li",
      {},
      h(
        "p",
        {},
        h(
          "a",
          { href: page.link({ task: `${group}/${index}`, attempt: null, stream: "stderr" }) },
          `${group}/${index}`,
        ),
        " ",
        badge(state),
        " on ",
        nodeLink(node),
        exitCode != null && `, exit code ${exitCode}`,
        message && `: ${message}`,
      ),
      tail && h("pre.terminal", { tabindex: 0 }, plainText(tail)),
    );
  return all.length > 0 && card("First failures", {}, h("ul.failures", {}, all.map(item)));
}

/** A gang's ranks, by node. @param {JobDetail} job */
export function members({ gang }) {
  if (!gang?.members.length) return null;
  const nodes = [...Map.groupBy(gang.members, (member) => member.node)];
  const boxes = nodes.slice(0, MOST_NODES).map(([node, here]) => {
    const ranks = here
      .slice(0, MOST_RANKS)
      .map(({ rank, group, index }) => h("span.tag", { title: `${group}/${index}` }, rank));
    return h("li", {}, nodeLink(node), h("div.tags", {}, ranks, here.length > MOST_RANKS && "…"));
  });
  const size = `${format.counted(gang.members.length, "rank")} on ${format.counted(nodes.length, "node")}`;
  const tools = h("span.muted", {}, size, nodes.length > MOST_NODES && `, the first ${MOST_NODES} shown`);
  return card("Members", { tools }, h("ul.members", {}, boxes));
}

/** @param {JobDetail} job */
export function groups(job) {
  const tools = job.groups.length > MOST_GROUPS && h("span.muted", {}, `The first ${MOST_GROUPS}`);
  const rows = table(job.groups.slice(0, MOST_GROUPS), (group) => group.name, [
    ["Group", (group) => group.name],
    ["Progress", (group) => progress(group.tasks), "bar"],
    ["Tasks", (group) => format.number(format.total(group.tasks)), "figure"],
    ["Each needs", needs, "spare"],
    ["Time limit", (group) => (group.time ? format.duration(Number(group.time)) : "–"), "spare"],
    ["Command", command, "lead spare"],
  ]);
  return card("Groups", { tools }, rows);
}

/** @param {GroupView} group */
function needs(group) {
  const terms = [group.volunteers && "volunteers", group.quorum && `quorum of ${group.quorum}`];
  return [format.resources(group), terms.map((term) => term && [" ", h("span.tag", {}, term)])];
}

/** @param {GroupView} group */
function command({ app, command: given }) {
  if (app) return ["the app ", h("code", {}, app)];
  if (given == null) return h("span.muted", {}, "Only for the owner and admins");
  const quoted = (/** @type {unknown} */ word) =>
    typeof word === "string" && /^[\w@%+=:,./-]+$/.test(word) ? word : JSON.stringify(word);
  const text = typeof given === "string" ? given : [given].flat().map(quoted).join(" ");
  return h("code", { title: text }, text);
}
