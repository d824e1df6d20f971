// Figures and times, for people.

/** @import { TaskCounts } from "muster/api" */

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} value */
export const number = (value) => whole.format(value);

/** @param {number} value */
export const compact = (value) => short.format(value);

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Reads 0% and 100% only when that is exactly so. @param {number} part */
export function percent(part) {
  if (part > 0 && part < 0.005) return "<1%";
  return `${part < 1 ? Math.min(99, Math.round(part * 100)) : Math.round(part * 100)}%`;
}

/** @param {number} part @param {number} all */
export const ratio = (part, all) => (all > 0 ? part / all : 0);

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(1, value)) / 10));
  const scaled = value / 1024 ** power;
  return `${Number(scaled.toFixed(scaled < 10 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** Its two largest units. @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  const all = Math.round(seconds);
  const figures = [all / 86_400, (all / 3_600) % 24, (all / 60) % 60, all % 60].map(Math.floor);
  const first = figures.findIndex(Boolean);
  const words = figures.map((figure, place) => (figure ? figure + "dhms"[place] : ""));
  return words
    .slice(first, first + 2)
    .join(" ")
    .trim();
}

/** @param {string} start @param {string | null} [end] By default, now. */
export function elapsed(start, end) {
  const seconds = ((end ? Date.parse(end) : Date.now()) - Date.parse(start)) / 1000;
  return duration(end ? seconds : Math.max(1, seconds));
}

const clockFormat = new Intl.DateTimeFormat("en-GB", { timeStyle: "short" });
const dayFormat = new Intl.DateTimeFormat("en-GB", { weekday: "short", day: "numeric", month: "short" });

/** @param {string | number | Date} time */
export const clock = (time) => clockFormat.format(new Date(time));

/** @param {string | number | Date} time */
export const day = (time) => dayFormat.format(new Date(time));

/** @param {string | number | Date} time */
export const moment = (time) => `${day(time)}, ${clock(time)}`;

/** @param {TaskCounts} tasks */
export const finished = (tasks) => tasks.succeeded + tasks.failed + tasks.cancelled;

/** @param {TaskCounts} tasks */
export const total = (tasks) => tasks.pending + tasks.running + finished(tasks);

const RESOURCE_NAMES = new Map(Object.entries({ cpus: "CPUs", memory: "Memory", gpu: "GPUs" }));

/** @param {string} resource */
export const resourceName = (resource) => RESOURCE_NAMES.get(resource) ?? resource;

/** @param {string} resource @param {number} value */
export const amount = (resource, value) =>
  ["memory", "disk"].includes(resource) ? bytes(value) : number(value);

/** @typedef {number | string | null | undefined} Figure The API takes text too, and answers with numbers. */

/** @param {{ cpus?: Figure, memory?: Figure, resources?: Record<string, Figure> }} shape */
export function resources({ cpus, memory, resources: named = {} }) {
  const others = Object.entries(named).map(([name, value]) => `${amount(name, Number(value))} ${name}`);
  const parts = [cpus && counted(Number(cpus), "cpu"), memory && bytes(Number(memory)), ...others];
  return parts.filter(Boolean).join(" · ");
}
