/** @file Requests to the service's HTTP API. */

import { askForKey, currentKey } from "./api_key.js";
import { element } from "./dom.js";

const DOWNLOAD_COOKIE_SECONDS = 30;

/** The HTTP status codes that the page acts on. */
export const STATUS = {
  partialContent: 206,
  unauthorised: 401,
  notFound: 404,
  tooManyRequests: 429,
  serverError: 500,
  unavailable: 503,
};

class HttpError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** The URL of an API link, relative to this page, so that a proxy's path prefix needs no setting. */
function resolveUrl(href) {
  const apiStart = href.lastIndexOf("/v1/");
  const isRelative = apiStart === -1; // as the page's own "v1/jobs" is
  const path = isRelative ? href : href.slice(apiStart + "/".length);
  return new URL(path, document.baseURI);
}

/** The address of a resource's link with the relation `rel`, or undefined if it has none. */
export function linkOf(resource, rel) {
  return resource.links.find((link) => link.rel === rel)?.href;
}

/** The response of `send(headers)`. On a 401, asks for an API key and sends again. Other failures are thrown. */
async function sendWithKey(send) {
  while (true) {
    const key = currentKey();
    const response = await send(key ? { Authorization: `Bearer ${key}` } : {});
    if (response.ok) return response;
    if (response.status !== STATUS.unauthorised) {
      const problem = await response.json().catch(() => ({}));
      throw new HttpError(problem.detail ?? `The service answered ${response.status}.`, response.status);
    }
    // Another request may have got a new key meanwhile.
    if (key === currentKey()) await askForKey();
  }
}

/** Like `fetch`, with the API key. A failure throws an error that has the HTTP `status`. */
export function request(href, { headers, ...options } = {}) {
  return sendWithKey(async (keyHeaders) => {
    const url = resolveUrl(href);
    try {
      // The browser's cache would make range requests for one file wait for each other.
      return await fetch(url, { ...options, cache: "no-store", headers: { ...headers, ...keyHeaders } });
    } catch (error) {
      if (error.name === "AbortError") throw error;
      throw new HttpError("The service cannot be reached.", STATUS.unavailable);
    }
  });
}

/** The parsed JSON body of a GET request. */
export async function getJson(href, signal) {
  const response = await request(href, { signal });
  return response.json();
}

/** The response to a POST of `form`. Uses XMLHttpRequest, because `fetch` does not report an upload's progress. */
function postForm(url, form, headers, onProgress, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const post = new XMLHttpRequest();
    post.open("POST", url);
    for (const [name, value] of Object.entries(headers)) {
      post.setRequestHeader(name, value);
    }
    post.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
    post.onload = () => resolve(new Response(post.response, { status: post.status }));
    post.onerror = () => reject(new Error("The upload broke off. The service may be down, or the file too large."));
    post.onabort = () => reject(signal.reason);
    signal?.addEventListener("abort", () => post.abort());
    post.send(form);
  });
}

/** Creates a job, or a set if the form has several files, and returns it. `onProgress` gets the share sent, 0 to 1. */
export async function postJob(form, onProgress, signal) {
  const isSet = form.getAll("file").length > 1;
  const url = resolveUrl(isSet ? "v1/sets" : "v1/jobs");
  const response = await sendWithKey((headers) => postForm(url, form, headers, onProgress, signal));
  return response.json();
}

/** The browser's download manager sends no Authorization header, so the key goes in a short-lived cookie. */
function setDownloadCookie(url) {
  const parts = [
    `tilelabel_download=${currentKey()}`,
    `Path=${url.pathname}`,
    `Max-Age=${DOWNLOAD_COOKIE_SECONDS}`,
    "SameSite=Strict",
  ];
  if (url.protocol === "https:") parts.push("Secure");
  document.cookie = parts.join("; ");
}

/** Has the browser stream a file to disk. With an empty `filename`, the service names the file. */
export async function download(href, filename) {
  // Fetch one byte first, so that an error is shown instead of being saved as a file.
  const firstByte = await request(href, { headers: { Range: "bytes=0-0" } });
  await firstByte.body.cancel();

  const url = resolveUrl(href);
  if (currentKey()) setDownloadCookie(url);
  element("a", { href: url, download: filename }).click();
}
