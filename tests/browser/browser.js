// Headless Chromium, from `MUSTER_CHROMIUM` or from PATH.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

export function launch() {
  const onPath = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find(existsSync);
  const executablePath = process.env.MUSTER_CHROMIUM ?? onPath;
  if (!executablePath) throw new Error("put chromium on PATH, or name it in MUSTER_CHROMIUM");
  return chromium.launch({ executablePath, args: QUIET });
}
