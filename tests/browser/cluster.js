// A cluster of the real binary, on loopback and in a folder of its own.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmod, copyFile, mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir, userInfo } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { promisify } from "node:util";

const BINARY = resolve(process.env.MUSTER_BINARY ?? join(import.meta.dirname, "../../target/debug/muster"));

/** Whatever takes longer than this has hung. */
export const PATIENCE_MS = 60_000;

/** Repeats `probe` until it gives something. */
export async function eventually(what, probe) {
  for (const start = Date.now(); Date.now() - start < PATIENCE_MS; await pause(50)) {
    const found = await probe();
    if (found) return found;
  }
  throw new Error(`it never came true that ${what}`);
}

/** A process that runs until it is stopped. */
class Daemon {
  output = "";

  constructor(words, options) {
    this.process = spawn(BINARY, words, { ...options, stdio: ["ignore", "pipe", "pipe"] });
    this.exit = once(this.process, "exit");
    for (const stream of [this.process.stdout, this.process.stderr])
      stream.on("data", (text) => (this.output += text));
  }

  /** Waits for it to print `pattern`, and returns the first group. */
  says(pattern) {
    return eventually(`it prints ${pattern}`, () => {
      if (this.process.exitCode !== null) throw new Error(`a daemon ended:\n${this.output}`);
      return pattern.exec(this.output)?.[1];
    });
  }

  async stop(signal = "SIGTERM") {
    this.process.kill(signal);
    await this.exit;
  }
}

/** One person's shell. */
class Terminal {
  constructor(cluster, name) {
    const home = join(cluster.folder, `home-${name}`);
    this.cluster = cluster;
    this.configuration = join(home, "config/muster");
    this.options = {
      cwd: cluster.folder,
      env: { PATH: process.env.PATH, HOME: home, XDG_CONFIG_HOME: join(home, "config") },
    };
  }

  /** Runs `muster`, with `words` split at spaces and the `rest` as they are, and returns stdout. */
  async muster(words, ...rest) {
    const all = [`--connect-timeout=${PATIENCE_MS / 1000}`, ...words.split(" ").filter(Boolean), ...rest];
    return (await promisify(execFile)(BINARY, all, { ...this.options, timeout: PATIENCE_MS })).stdout.trim();
  }

  async json(words) {
    return JSON.parse(await this.muster(`${words} --json`));
  }

  /** Returns the job's id. */
  submit(flags, script) {
    return this.muster("submit", ...flags, "--", "sh", "-c", script);
  }

  async submitFile(toml) {
    await writeFile(join(this.cluster.folder, "job.toml"), toml);
    return this.muster("submit job.toml");
  }

  daemon(...words) {
    const daemon = new Daemon(words, this.options);
    this.cluster.daemons.push(daemon);
    return daemon;
  }

  async dashboard() {
    const daemon = this.daemon("dashboard");
    return { daemon, url: await daemon.says(/(http:\S+)\n/) };
  }
}

export class Cluster {
  daemons = [];
  /** By address. */
  servers = new Map();

  /** Starts that many servers. Call `stop` even if this fails. */
  async start(servers = 1) {
    this.folder = await mkdtemp(join(tmpdir(), "muster-browser-"));
    await chmod(this.folder, 0o755);
    this.admin = new Terminal(this, "admin");
    await this.#addServer("server-0");
    await mkdir(this.admin.configuration, { recursive: true });
    for (const file of ["muster.cluster", "muster.token"]) {
      await copyFile(join(this.folder, "server-0", file), join(this.admin.configuration, file));
    }
    for (let number = 1; number < servers; number++) {
      await this.#addServer(`server-${number}`, "--join", await this.admin.muster("invite server"));
    }
    await eventually(
      "all vote",
      async () => (await this.admin.json("status")).may_fail === (servers - 1) >> 1,
    );
  }

  async #addServer(data, ...flags) {
    const daemon = this.admin.daemon("server", "--data", data, "--listen", "127.0.0.1:0", ...flags);
    this.servers.set(await daemon.says(/serving \S+ at (\S+)\n/), { daemon, data });
  }

  restartServer(address) {
    const server = this.servers.get(address);
    server.daemon = this.admin.daemon("server", "--data", server.data);
  }

  /** Their tasks run as the account of the tests, which surely exists. */
  async addUser(name) {
    const user = new Terminal(this, name);
    await user.muster(
      "login",
      await this.admin.muster(`invite user ${name} --account ${userInfo().username}`),
    );
    return user;
  }

  /** It takes the jobs of every user so far. */
  async addNode(name, ...flags) {
    const users = (await this.admin.json("users")).map((user) => `--user ${user.name}`);
    return this.#addAgent(await this.admin.muster(`invite agent ${users.join(" ")}`), name, flags);
  }

  /** Returns the name of the volunteer's host. */
  async addVolunteer(name, ...flags) {
    return this.#addAgent(await this.admin.muster(`invite volunteer ${name}`), `${name}-pc`, flags);
  }

  async #addAgent(invite, name, flags) {
    this.admin.daemon("agent", "--data", `agent-${name}`, "--name", name, "--join", invite, ...flags);
    const find = async () =>
      (await this.admin.json("nodes")).find((node) => node.name.endsWith(name) && node.connected);
    return (await eventually(`${name} has joined`, find)).name;
  }

  /** `wait` is a line of shell that blocks until `open`, and for five minutes at most. */
  gate(name) {
    const file = join(this.folder, name);
    return {
      wait: `for i in $(seq 1500); do test -e ${file} && break; sleep 0.2; done`,
      open: () => writeFile(file, ""),
    };
  }

  /** Tasks outlive their agent, so they are cancelled first. */
  async stop() {
    try {
      const ids = (await this.admin.json("jobs")).map((job) => String(job.id));
      if (ids.length) await this.admin.muster("cancel", ...ids);
      await eventually("no job is left", async () => (await this.admin.json("jobs")).length === 0);
    } finally {
      for (const daemon of this.daemons.toReversed()) await daemon.stop();
      await rm(this.folder, { recursive: true, force: true });
    }
  }
}
