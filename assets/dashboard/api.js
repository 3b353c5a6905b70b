// Requests to longrein. Each carries the token from the page's address.

const token = new URLSearchParams(location.search).get("token") ?? "";

/** The server answered with an error status. */
export class HttpError extends Error {}

/** @param {string} path @param {RequestInit} [options] */
export async function request(path, options) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("longrein does not answer. Is it still running?");
  });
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

/** @param {string[]} parts @param {object} body */
export const post = async (parts, body) =>
  (await request(path(parts), { method: "POST", body: JSON.stringify(body) })).text();
