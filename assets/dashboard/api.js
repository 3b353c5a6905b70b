// Requests to longrein. Each carries the token from the page's address, or on a paired device goes through the tunnel.

import { tunnel } from "./pairing.js";

export const isRemote = "remote" in document.documentElement.dataset;
const token = new URLSearchParams(location.search).get("token") ?? "";

/** The server answered with an error status. */
export class HttpError extends Error {}

/** @param {string} path @param {RequestInit} [options] */
export async function request(path, options) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const direct = () =>
    fetch(`/api/${path}`, { ...options, headers }).catch(() => {
      throw new Error("longrein does not answer. Is it still running?");
    });
  const response = await (isRemote ? tunnel.fetch(`/api/${path}`, options ?? {}) : direct());
  if (!response.ok) throw new HttpError(await response.text());
  return response;
}

/** @param {string[]} parts @param {Record<string, string | null>} [query] Empty values are left out. */
export function path(parts, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return parts.map(encodeURIComponent).join("/") + (given.length ? `?${new URLSearchParams(given)}` : "");
}

/** The address of one of the dashboard's own pages. @type {typeof path} */
export const link = (parts, query) => `#/${path(parts, query)}`;

/** @param {Parameters<typeof path>} args */
export const get = async (...args) => (await request(path(...args))).json();

/** @param {string[]} parts @param {unknown} body */
export const post = async (parts, body) =>
  (await request(path(parts), { method: "POST", body: JSON.stringify(body) })).text();

/** @param {string} session @returns {Ask} */
export const asker = (session) => async (request) =>
  Object.values(JSON.parse(await post(["live", session, "request"], request)))[0];

/** Starts a session in the background, and turns to it. @param {string} project @param {Api.SessionTarget} target */
export async function start(project, target) {
  location.assign(link(["live", await post(["sessions", project], target)]));
}
