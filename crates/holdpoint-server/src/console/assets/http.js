/** Requests to the server that served this page. */

import { hasUnsentWork, make, showOutage } from "./page.js";

/** A request that was refused, or got no answer. Then `status` is 0. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   * @param {string | null} [code]
   */
  constructor(status, message, code) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

const TIMEOUT_MS = 10_000;
/** Where a proxy has put the console, as in `/holdpoint`. It is empty at the root of a host. */
const SUB_PATH = new URL("..", import.meta.url).pathname.slice(0, -1);

let token = tokenOf(document);

/**
 * How the browser reaches one of the server's paths. `post`, `remove` and `load` apply it themselves.
 *
 * @param {string} path From the server's root. A whole URL stays as it is.
 */
export function address(path) {
  return path.startsWith("/") ? SUB_PATH + path : path;
}

/**
 * @param {string} path
 * @param {string} [body] JSON as text, so that no number passes through a double.
 * @param {boolean} [isStream] Whether the reply may go on for as long as it likes.
 */
export function post(path, body = "{}", isStream = false) {
  return withToken(() => send("POST", path, body, isStream ? null : AbortSignal.timeout(TIMEOUT_MS)));
}

/** @param {string} path */
export function remove(path) {
  return withToken(() => send("DELETE", path, null, AbortSignal.timeout(TIMEOUT_MS)));
}

/**
 * Fetches markup. The page's policy lets no string become HTML, so the browser must parse it on arrival.
 *
 * @param {string} path
 * @param {string} [body] JSON to post.
 */
export function load(path, body) {
  return body === undefined ? fetchMarkup(path) : withToken(() => fetchMarkup(path, body));
}

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {string | null} body
 * @param {AbortSignal | null} signal
 */
async function send(method, path, body, signal) {
  const response = await fetch(address(path), { method, headers: headers(), body, signal }).catch(() => {
    throw new Refusal(0, "The server cannot be reached.");
  });
  if (response.status === 401) throw signedOut();
  if (response.ok) {
    showOutage();
    return response;
  }
  /** @type {Partial<import("holdpoint-api").Error>} */
  const { error } = await response.json().catch(() => ({}));
  const message = error?.message ?? `The server answered ${response.status}.`;
  throw new Refusal(response.status, message, error?.code);
}

/**
 * @param {string} path
 * @param {string} [body]
 * @returns {Promise<Document>}
 */
function fetchMarkup(path, body) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(body === undefined ? "GET" : "POST", address(path));
    request.responseType = "document";
    request.timeout = TIMEOUT_MS;
    for (const [name, value] of Object.entries(headers())) request.setRequestHeader(name, value);
    request.onerror = request.ontimeout = () => reject(unreachable(0));
    request.onload = () => {
      const { status, responseURL, responseXML: page } = request;
      if (status === 401 || new URL(responseURL).pathname === address("/sign-in")) {
        if (!hasUnsentWork()) location.assign(signInAddress());
        return reject(signedOut());
      }
      if (status >= 502) return reject(unreachable(status));
      showOutage();
      if (status === 200 && page) return resolve(page);
      reject(
        new Refusal(status, page?.querySelector("#error")?.textContent ?? `The server answered ${status}.`),
      );
    };
    request.send(body);
  });
}

/**
 * A sign-in in another tab gives the session a new token. A request that was refused for the old one is
 * sent again, but never in another person's name.
 *
 * @template T
 * @param {() => Promise<T>} request
 */
async function withToken(request) {
  const used = token;
  try {
    return await request();
  } catch (error) {
    if (!(error instanceof Refusal) || error.status !== 403) throw error;
    const page = await fetchMarkup("/");
    if (tokenOf(page) === used) throw error;
    const { viewer } = page.body.dataset;
    if (viewer !== document.body.dataset.viewer) {
      throw new Refusal(
        403,
        `Nothing was sent: you are now signed in as ${viewer}. Reload the page to act as them.`,
      );
    }
    token = tokenOf(page);
    return request();
  }
}

/** @returns {Record<string, string>} */
function headers() {
  return {
    "content-type": "application/json",
    "holdpoint-via": "console",
    ...(token ? { "x-csrf-token": token } : {}),
  };
}

/** @param {Document} page */
function tokenOf(page) {
  return page.querySelector("meta[name=csrf-token]")?.getAttribute("content");
}

/** @param {number} status */
function unreachable(status) {
  showOutage("The server does not answer, so this page may be out of date.");
  return new Refusal(status, "The server cannot be reached.");
}

function signedOut() {
  const link = Object.assign(make("a", "", "Sign in in a new tab"), {
    href: signInAddress(),
    target: "_blank",
  });
  showOutage("Your sign-in has expired. ", link, ", and then go on here.");
  return new Refusal(401, "Nothing was sent, because your sign-in has expired.");
}

function signInAddress() {
  const { pathname, search } = location;
  const next = (pathname.startsWith(`${SUB_PATH}/`) ? pathname.slice(SUB_PATH.length) : "/") + search;
  return address(`/sign-in?${new URLSearchParams({ error: "expired", next })}`);
}
