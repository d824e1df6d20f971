// The pages, on one server with the users ada and bob and a node.

import assert from "node:assert/strict";
import { test } from "node:test";

import { eventually } from "./cluster.js";
import { card, click, scene, sees } from "./scene.js";

const MARKUP = `<img src=x onerror=alert(1)><b id=planted>"'&amp;`;
const PHONE = { width: 375, height: 700 };

let ada, bob;
const { cluster, open } = scene(1, async () => {
  ada = await cluster.addUser("ada");
  bob = await cluster.addUser("bob");
  await cluster.addNode(
    "a",
    "--cpus",
    "4",
    "--resource",
    "gpu=2",
    "--slots",
    "3",
    "--label",
    `note=${MARKUP}`,
  );
});

const title = (page) => page.getByRole("heading", { level: 1 });

test("a job appears, is followed, and is seen to finish", async (t) => {
  const { page } = await open(t, ada, "jobs");
  await sees(page, "No jobs yet");
  const gate = cluster.gate("finish");
  const id = await ada.submitFile(`name = "pipeline"
    [groups.first]
    command = 'echo begun; echo grumble >&2; ${gate.wait}; echo ended'
    [groups.second]
    after = ["first"]
    count = 2
    command = 'echo second $MUSTER_TASK'`);
  await page.getByRole("link", { name: "pipeline" }).click();
  assert.ok(page.url().endsWith(`#/jobs/${id}`));

  await sees(page.getByRole("log"), "begun");
  await sees(title(page), "running");
  await sees(card(page, "Dependencies"), "1 / 1 running");
  await gate.open();
  await sees(title(page), "succeeded");
  await sees(card(page, "Output"), "complete");
  assert.equal(await page.getByRole("log").textContent(), "begun\nended\nsecond 0\nsecond 1\n");

  await click(card(page, "Task map"), "link", "first/0: 1 succeeded");
  await click(page, "link", "stderr");
  await sees(page.getByRole("log"), "grumble");
  await page.reload();
  await sees(page.getByRole("log"), "grumble");
});

test("a job is cancelled only on the second press, and retried", async (t) => {
  const gate = cluster.gate("cancel");
  const id = await ada.submit([], `echo attempt $MUSTER_ATTEMPT; ${gate.wait}`);
  const { page } = await open(t, ada, `jobs/${id}`);
  await sees(page.getByRole("log"), "attempt 1");
  await click(page, "button", "Cancel");
  await click(page, "button", "Keep it");
  assert.equal((await ada.json(`job ${id}`)).state, "running");

  await click(page, "button", "Cancel");
  await page.keyboard.press("Enter");
  await sees(title(page), "cancelled");
  assert.equal((await ada.json(`job ${id}`)).state, "cancelled");

  await gate.open();
  await click(page, "button", "Retry");
  await sees(title(page), "succeeded");
  await sees(page.getByRole("log"), "attempt 2");
  await sees(card(page, "Tasks"), "#2");
});

test("a million tasks say why they wait, and the keyboard finds one of them", async (t) => {
  const id = await ada.submit(["--count", "1000000", "--cpus", "64"], "true");
  const { page } = await open(t, ada, `jobs/${id}`);
  await sees(card(page, "Why it waits"), "64");
  const map = card(page, "Task map");
  await sees(map, "Each cell is 2,000 tasks");
  assert.equal(await map.getByRole("link").count(), 500);

  await map.getByRole("link").first().focus();
  for (const scale of ["Each cell is 4 tasks", "Each cell is a task"]) {
    await page.keyboard.press("End");
    await page.keyboard.press("Enter");
    await sees(map, scale);
  }
  await page.keyboard.press("End");
  await page.keyboard.press("Enter");
  await sees(card(page, "Tasks"), "main/999999");
  await ada.muster("cancel", id);
});

test("jobs are searched and filtered, and the address keeps it", async (t) => {
  await ada.submit(["--name", "Needle one", "--wait"], "true");
  await bob.submit(["--name", "needle two", "--hold"], "true");
  await bob.submit(["--name", "straw", "--hold"], "true");
  const { page } = await open(t, ada, "jobs");
  const names = async (...wanted) => {
    const shown = () => card(page, "Jobs").locator("bdi").allTextContents();
    await eventually(`the list is ${wanted}`, async () => String(await shown()) === String(wanted));
  };
  await sees(page, "straw");
  await page.keyboard.press("/");
  await page.keyboard.type("needle");
  await names("needle two", "Needle one");
  await page.getByLabel("Owner", { exact: true }).selectOption("bob");
  await names("needle two");
  await page.reload();
  await names("needle two");
  await click(page, "link", "Succeeded");
  await sees(page, "No job matches");
});

test("a window that is dragged is previewed, refused or booked, and deleted", async (t) => {
  const { page } = await open(t, ada, "reservations", { timezoneId: "Asia/Tokyo" });
  await click(page, "link", "Later days");
  await page.waitForURL(/from=/);
  const day = new URLSearchParams(page.url().split("?")[1]).get("from");
  const column = page.locator(`.day:first-child[data-day="${day}"]`);
  await column.waitFor();
  const { x, y, width, height } = await column.boundingBox();
  await page.mouse.move(x + width / 2, y + (height * 10.25) / 24);
  await page.mouse.down();
  await page.mouse.move(x + width / 2, y + (height * 12.75) / 24, { steps: 3 });
  await page.mouse.up();

  const form = card(page, "New reservation");
  await sees(form, "There is room");
  await form.getByLabel("CPUs each").fill("64");
  await sees(form, "Not possible");
  assert.ok(await form.getByRole("button", { name: "Book" }).isDisabled());
  await form.getByLabel("Name").fill(MARKUP);
  await form.getByLabel("GPUs each").fill("0.5");
  await form.getByLabel("CPUs each").fill("2");
  await sees(form, "2 cpus · 0.5 gpu");
  assert.deepEqual(await ada.json("reservation list"), []);

  await click(form, "button", "Book");
  await sees(card(page, "Calendar"), MARKUP);
  const [{ id, owner, allocation }] = await ada.json("reservation list");
  const steps = allocation.map(({ start, end, cpus }) => [Date.parse(start), Date.parse(end), cpus]);
  assert.deepEqual(
    [owner, steps],
    ["ada", [[Date.parse(`${day}T10:00+09:00`), Date.parse(`${day}T13:00+09:00`), 2]]],
  );

  await click(page, "button", "Delete");
  await click(page, "button", `Delete ${id}?`);
  await sees(page, "Nothing is booked");
});

test("markup in names, labels and output stays text", async (t) => {
  const id = await ada.submit(
    ["--name", MARKUP, "--env", `TEXT=${MARKUP}`],
    `echo "$TEXT"; echo "$TEXT" >&2; false`,
  );
  const { page, visit } = await open(t, ada, `jobs/${id}`);
  const staysText = async (...places) => {
    for (const place of places) await sees(place, MARKUP);
    assert.equal(await page.locator("#planted, main img").count(), 0);
  };
  await staysText(title(page), page.getByRole("log"), card(page, "First failures"));
  await visit(`jobs?search=${encodeURIComponent(MARKUP)}`);
  await staysText(card(page, "Jobs"));
  await visit("nodes");
  await staysText(card(page, "Nodes"));
  await visit("nodes/a");
  await staysText(card(page, "Resources"));
  // Should a page ever try to make markup of a string, the browser refuses.
  const other = await page.context().newPage();
  await other.goto(page.url());
  await assert.rejects(
    other.evaluate((text) => (document.body.innerHTML = text), MARKUP),
    /TrustedHTML/,
  );
});

test("one user sees nothing private of another's", async (t) => {
  const secret = "hush-hush";
  const id = await ada.submit(
    ["--name", "public", "--env", `A=${secret}`],
    `echo ${secret}; echo ${secret} >&2; false`,
  );
  const own = await open(t, ada, `jobs/${id}`);
  for (const part of ["Output", "First failures", "Groups"]) await sees(card(own.page, part), secret);

  const { page } = await open(t, bob, `jobs/${id}`);
  await sees(page, "This output is private");
  await sees(card(page, "Tasks"), "exit code 1");
  assert.ok(!(await page.content()).includes(secret));
  assert.equal(await page.getByRole("button", { name: "Retry" }).count(), 0);

  // Not the page hides it, but the cluster.
  const call = (method, path) =>
    page.evaluate(
      async ([how, where]) => (await fetch(where, { method: how, referrerPolicy: "strict-origin" })).text(),
      [method, `v1/jobs/${id}${path}`],
    );
  for (const path of ["", "/tasks", "/why"])
    assert.doesNotMatch(await call("GET", path), RegExp(`${secret}|"code"`));
  assert.match(await call("GET", "/logs"), /another user's/);
  assert.match(await call("POST", "/retry"), /another user's/);
});

test("every page shows the cluster, on a phone and in the dark", async (t) => {
  await cluster.admin.muster("queue set long --share 0.25");
  await cluster.admin.muster("user set ada --guarantee cpus=1");
  const gate = cluster.gate("phone");
  const id = await ada.submit(
    ["--name", "n".repeat(200), "--queue", "long", "--cpus", "3", "--resource", "gpu=0.5"],
    gate.wait,
  );
  const { page, visit } = await open(t, ada, "volunteers", { viewport: PHONE, colorScheme: "dark" });
  await sees(page, "No volunteers yet");
  await cluster.addVolunteer("vera", "--cpus", "1", "--no-sandbox");

  for (const [path, text] of [
    ["volunteers", "vera-pc"],
    ["", "75%"],
    ["jobs", "running"],
    [`jobs/${id}`, "following"],
    ["nodes", "0.5 / 2 gpu"],
    ["nodes/a", "0 / 3"],
    ["queues", "3 of 1 due +2"],
    ["reservations", "Drag over the calendar"],
    ["jobs/999", "there is no job 999"],
    ["nowhere", "There is no such page"],
  ]) {
    await visit(path);
    await sees(page.getByRole("main"), text);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.width, path);
  }

  const scheme = () => page.evaluate(() => getComputedStyle(document.body).colorScheme);
  assert.equal(await scheme(), "dark");
  await click(page, "button", "Use light colours");
  await page.reload();
  assert.equal(await scheme(), "light");
  await visit("");
  await card(page, "Use").locator("canvas").waitFor();
  await gate.open();
});

test("a hidden tab asks nothing, and catches up when it is shown", async (t) => {
  const { page } = await open(t, ada, "jobs");
  await page.clock.install();
  await page.reload();
  await sees(page, "Live");
  // A headless browser hides no tab, so the page is told so. Its calls are counted as they are made.
  const setHidden = (value) =>
    page.evaluate((hidden) => {
      const original = (globalThis.original ??= fetch);
      globalThis.calls = 0;
      globalThis.fetch = (...all) => (globalThis.calls++, original(...all));
      Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await setHidden(true);
  await ada.submit(["--name", "meanwhile", "--hold"], "true");
  await page.clock.runFor("10:00");
  assert.equal(await page.evaluate(() => globalThis.calls), 0);
  await setHidden(false);
  await sees(page, "meanwhile");
  assert.ok((await page.evaluate(() => globalThis.calls)) > 0);
});
