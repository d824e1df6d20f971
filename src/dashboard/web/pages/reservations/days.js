// The calendar's arithmetic, by the browser's clocks. A day is not always 24 hours long.

/** @typedef {{ start: Date, end: Date }} Window */

export const DAY_MINUTES = 24 * 60;

/** The moment at which the clocks show `minutes` past the start of `day`. @param {Date} day @param {number} minutes */
export const at = (day, minutes) => new Date(day.getFullYear(), day.getMonth(), day.getDate(), 0, minutes);

/** The start of the day that is `days` after `day`. @param {Date} day @param {number} days */
export const dayAfter = (day, days) => at(day, days * DAY_MINUTES);

/** How far down `day` a time is, from 0 to 1. @param {Date} day @param {Date} time */
export function partOfDay(day, time) {
  if (time <= day) return 0;
  return time >= dayAfter(day, 1) ? 1 : (time.getHours() * 60 + time.getMinutes()) / DAY_MINUTES;
}

/** @param {Window} window @param {Date} day */
export const touches = ({ start, end }, day) => end > day && start < dayAfter(day, 1);

/** As an input of dates and times has it. @param {Date} time */
export function localText(time) {
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/** Steps that follow each other without a break, as one window each. @param {{ start: string, end: string }[]} steps */
export function windowsOf(steps) {
  /** @type {Window[]} */
  const windows = [];
  for (const step of steps) {
    const [start, end, last] = [new Date(step.start), new Date(step.end), windows.at(-1)];
    if (last && last.end >= start) last.end = end;
    else windows.push({ start, end });
  }
  return windows;
}

/**
 * Gives each window a lane, so that those that overlap stand side by side.
 * @template {Window} T
 * @param {T[]} windows
 */
export function inLanes(windows) {
  /** The ends of the lanes of the windows that overlap, directly or not. @type {Date[]} */
  let ends = [];
  const placed = windows
    .toSorted((one, other) => one.start.getTime() - other.start.getTime())
    .map((window) => {
      if (ends.every((end) => end <= window.start)) ends = [];
      const free = ends.findIndex((end) => end <= window.start);
      const lane = free < 0 ? ends.length : free;
      ends[lane] = window.end;
      return { window, lane, ends };
    });
  return placed.map(({ window, lane, ends: all }) => ({ ...window, lane, lanes: all.length }));
}
