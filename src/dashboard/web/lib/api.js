// The API, a function to a route. Addresses are relative, and so begin with the dashboard's key.

import { queryString } from "./place.js";

/** @import * as Api from "muster/api" */
/** @import { Query } from "./place.js" */

/** A call that did not succeed. Besides the API's codes there is `stopped`: no dashboard answers to this key. */
export class Problem extends Error {
  /** @param {Api.ProblemCode | "stopped"} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }

  /** Whether the whole cluster is out of reach, which the shell says once for all calls. */
  get isOutage() {
    return ["stopped", "unavailable", "unauthenticated"].includes(this.code);
  }

  /** @param {unknown} error */
  static from(error) {
    return error instanceof Problem ? error : new Problem("stopped", "The dashboard does not answer.");
  }
}

/** @param {string} path @param {Query} query @param {RequestInit} options */
async function call(path, query, options) {
  // With no referrer at all, a browser may name the origin of a POST as `null`.
  const response = await fetch(`v1/${path}${queryString(query)}`, {
    referrerPolicy: "strict-origin",
    ...options,
  });
  if (response.ok) return response;
  const { code, message } = await response.json();
  throw new Problem(code, message);
}

/** @param {string} path @param {Query} [query] */
const get = async (path, query = {}) => (await call(path, query, {})).json();

const part = encodeURIComponent;

/** @returns {Promise<Api.Identity>} */
export const identity = () => get("identity");

/** @returns {Promise<Api.Status>} */
export const status = () => get("status", { brief: true });

/** @param {Query} query @returns {Promise<Api.Trend>} */
export const trend = (query) => get("trend", query);

/** @param {Query} query @returns {Promise<Api.JobSummary[]>} */
export const jobs = (query) => get("jobs", query);

/** @param {number} id @param {Query} query @returns {Promise<Api.JobDetail>} */
export const job = (id, query) => get(`jobs/${id}`, query);

/** @param {number} id @param {Query} query @returns {Promise<Api.TaskBucket[]>} */
export const taskMap = (id, query) => get(`jobs/${id}/map`, query);

/** @param {number} id @param {Query} query @returns {Promise<Api.TaskView[]>} */
export const tasks = (id, query) => get(`jobs/${id}/tasks`, query);

/** @param {number} id @returns {Promise<Api.Why>} */
export const why = (id) => get(`jobs/${id}/why`);

/** @param {number} id @param {"cancel" | "retry" | "hold" | "release"} action */
export const act = (id, action) => call(`jobs/${id}/${action}`, {}, { method: "POST" });

/** @param {number} id @param {Query} query @param {AbortSignal} signal */
export async function logs(id, query, signal) {
  const response = await call(`jobs/${id}/logs`, query, { signal });
  const gap = decodeURIComponent(response.headers.get("muster-gap") ?? "");
  return { bytes: await response.arrayBuffer(), next: response.headers.get("muster-next"), gap };
}

/** @param {Query} query @returns {Promise<Api.NodeView[]>} */
export const nodes = (query) => get("nodes", query);

/** @param {string} name @returns {Promise<Api.NodeView>} */
export const node = (name) => get(`nodes/${part(name)}`);

/** @returns {Promise<Api.QueueView[]>} */
export const queues = () => get("queues");

/** @returns {Promise<Api.UserView[]>} */
export const users = () => get("users");

/** @param {Query} query @returns {Promise<Api.VolunteerView[]>} */
export const volunteers = (query) => get("volunteers", query);

/** @param {Query} query @returns {Promise<Api.ReservationView[]>} */
export const reservations = (query) => get("reservations", query);

/** @param {string} id @returns {Promise<Api.ReservationView>} */
export const reservation = (id) => get(`reservations/${part(id)}`);

/**
 * @param {string} id @param {Api.ReservationSpec} spec @param {{ dry_run: boolean }} query
 * @returns {Promise<Api.ReservationView>}
 */
export async function reserve(id, spec, query) {
  const options = {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(spec),
  };
  return (await call(`reservations/${part(id)}`, query, options)).json();
}

/** @param {string} id */
export const unreserve = (id) => call(`reservations/${part(id)}`, {}, { method: "DELETE" });
