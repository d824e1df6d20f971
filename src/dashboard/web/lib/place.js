// Links. All that follows `#` says what is shown, so every view has an address of its own.

/**
 * @typedef {Record<string, string | number | boolean | null | undefined>} Query Empty values are left out.
 * @typedef {{ path: string, query: Record<string, string | undefined> }} Place
 */

/** @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}` : "";
}

/** @param {string} path @param {Query} [query] */
export function linkTo(path, query = {}) {
  return `#/${path.split("/").map(encodeURIComponent).join("/")}${queryString(query)}`;
}

/** @returns {Place} */
export function currentPlace() {
  const [, path, query] = /^#?\/?([^?]*)(.*)$/.exec(location.hash) ?? [];
  return { path: decoded(path), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** A mangled link is taken as it stands. @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
