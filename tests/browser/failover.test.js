// The dashboard while three servers fail.

import assert from "node:assert/strict";
import { test } from "node:test";

import { card, scene, sees } from "./scene.js";

const { cluster, open } = scene(3, () => cluster.addNode("a", "--cpus", "1"));

async function killLeader() {
  const { leader } = await cluster.admin.json("status");
  await cluster.servers.get(leader).daemon.stop("SIGKILL");
  return leader;
}

test("the pages follow a new leader, say when there is none, and go on when there is", async (t) => {
  const gates = [cluster.gate("one"), cluster.gate("two")];
  const id = await cluster.admin.submit(
    [],
    `echo one; ${gates[0].wait}; echo two; ${gates[1].wait}; echo three`,
  );
  const { page: overview } = await open(t, cluster.admin, "");
  const { page: job, daemon } = await open(t, cluster.admin, `jobs/${id}`);
  const server = (address) => card(overview, "Servers").getByRole("listitem").filter({ hasText: address });
  await sees(card(overview, "Servers"), "1 may fail");
  await sees(job.getByRole("log"), "one");

  const first = await killLeader();
  await sees(server(first), "down");
  await sees(card(overview, "Servers"), "leader");
  await gates[0].open();
  await sees(job.getByRole("log"), "two");

  const second = await killLeader();
  await sees(job.getByRole("alert"), "The cluster does not answer");
  await sees(job.getByRole("log"), "two");
  [first, second].forEach((address) => cluster.restartServer(address));
  await gates[1].open();
  await sees(job.getByRole("heading", { level: 1 }), "succeeded");
  await sees(card(job, "Output"), "complete");
  assert.equal(await job.getByRole("log").textContent(), "one\ntwo\nthree\n");
  await job.getByRole("alert").waitFor({ state: "detached" });

  await daemon.stop();
  await sees(job.getByRole("alert"), "The dashboard has stopped");
});
