// What a file of tests stands on: one cluster and one browser, and a tab for each test.

import assert from "node:assert/strict";
import { after, before } from "node:test";

import { launch } from "./browser.js";
import { Cluster, PATIENCE_MS } from "./cluster.js";

/** `prepare` is given the cluster once its servers are up. */
export function scene(servers, prepare) {
  const cluster = new Cluster();
  let browser;
  before(async () => {
    await cluster.start(servers);
    await prepare(cluster);
    browser = await launch();
  });
  after(async () => {
    await browser?.close();
    await cluster.stop();
  });

  /**
   * Opens `path` in a new dashboard of `user`'s. The test fails if the page throws, breaks its content
   * security policy, or calls on anything but that dashboard.
   */
  async function open(test, user, path, options = {}) {
    const { url, daemon } = await user.dashboard();
    const context = await browser.newContext({
      viewport: { width: 1440, height: 900 },
      timezoneId: "UTC",
      ...options,
    });
    const page = await context.newPage();
    const faults = [];
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on(
      "console",
      (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
    );
    page.on("request", (request) => {
      const { referer = "" } = request.headers();
      if (!request.url().startsWith(url) || referer.startsWith(url))
        faults.push(`${request.url()} from ${referer}`);
    });
    test.after(async () => {
      await context.close();
      await daemon.stop();
      assert.deepEqual(faults, []);
    });
    await page.goto(`${url}#/${path}`);
    return { page, daemon, visit: (other) => page.goto(`${url}#/${other}`) };
  }

  return { cluster, open };
}

/** The card of that title. */
export const card = (page, title) => page.getByRole("region", { name: title, exact: true });

/** Waits until `text` can be seen within `locator`. */
export const sees = (locator, text) => locator.getByText(text).filter({ visible: true }).first().waitFor();

export const click = (locator, role, name) => locator.getByRole(role, { name, exact: true }).click();
