// Verdicts and track records, with one volunteer who lies.

import assert from "node:assert/strict";
import { test } from "node:test";

import { card, click, scene, sees } from "./scene.js";

const addVolunteer = (name) => cluster.addVolunteer(name, "--cpus", "1", "--no-sandbox");
const { cluster, open } = scene(1, () => addVolunteer("liar"));

test("a lie shows in the task's attempts and in its host's record", async (t) => {
  const id = await cluster.admin.submit(
    ["--volunteers", "--quorum", "2"],
    "case $MUSTER_NODE in liar*) echo lie ;; *) echo truth ;; esac",
  );
  const { page, visit } = await open(t, cluster.admin, `jobs/${id}`);
  const attempt = (name) =>
    card(page, "Tasks")
      .getByRole("listitem")
      .filter({ hasText: `${name}-pc` });
  await sees(attempt("liar"), "succeeded");
  await addVolunteer("ada");
  await addVolunteer("bob");

  await sees(attempt("liar"), /^invalid$/);
  for (const name of ["ada", "bob"]) await sees(attempt(name), /^valid$/);
  await sees(card(page, "Output"), "complete");
  assert.equal(await page.getByRole("log").textContent(), "truth\n");

  await visit("volunteers");
  await sees(card(page, "liar"), /^0%$/);
  await sees(card(page, "ada").getByRole("definition"), /^100%$/);
  await visit("nodes");
  await sees(page, "No nodes yet");

  await visit("nodes/liar-pc");
  await click(page, "link", "liar");
  await sees(card(page, "liar"), "1 host");
  await visit("volunteers?name=nobody");
  await sees(page, "No such volunteer");
});

test("a run of the compare program shows among the attempts, with its answer", async (t) => {
  await cluster.addNode("own", "--cpus", "1");
  const id = await cluster.admin.submitFile(`
    [groups.main]
    command = "echo $MUSTER_NODE"
    volunteers = true
    verify = { compare = ["true"] }
  `);
  const { page } = await open(t, cluster.admin, `jobs/${id}`);
  await sees(card(page, "Tasks").getByRole("listitem").filter({ hasText: "own" }), "comparison: they agree");
});
