// Requests to the service.

import { element } from "./dom.js";
import { askForKey, currentKey } from "./key.js";

const DOWNLOAD_COOKIE_SECONDS = 30;
const failure = (message, status) => Object.assign(new Error(message), { status });

/** A link of the API under this page's own folder, so that a proxy's path prefix needs no setting. */
const locate = (href) => new URL(href.slice(href.lastIndexOf("/v1/") + 1), document.baseURI);

export const linkOf = (owner, rel) => owner.links.find((link) => link.rel === rel)?.href;

/** Repeats `send(headers)` until its key is accepted. Any other refusal is thrown, with its `status`. */
async function authorised(send) {
  for (;;) {
    const key = currentKey();
    const response = await send(key ? { Authorization: `Bearer ${key}` } : {});
    if (response.ok) return response;
    if (response.status !== 401) {
      const { detail = `The service answered ${response.status}.` } = await response.json().catch(() => ({}));
      throw failure(detail, response.status);
    }
    if (key === currentKey()) await askForKey();
  }
}

export function request(href, { headers, ...options } = {}) {
  return authorised((key) =>
    // The browser's cache would make ranges of one file wait for each other.
    fetch(locate(href), { ...options, cache: "no-store", headers: { ...headers, ...key } }).catch((error) => {
      throw error.name === "AbortError" ? error : failure("The service cannot be reached.", 503);
    }),
  );
}

export const getJson = async (href, signal) => (await request(href, { signal })).json();

/** Sends the form of a job, or of a set if it has several files. Unlike fetch, XMLHttpRequest tells how much has gone. */
export async function postJob(form, onProgress, signal) {
  const send = (headers) =>
    new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const post = new XMLHttpRequest();
      post.open("POST", locate(form.getAll("file").length > 1 ? "v1/sets" : "v1/jobs"));
      for (const header of Object.entries(headers)) post.setRequestHeader(...header);
      post.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
      post.onload = () => resolve(new Response(post.response, { status: post.status }));
      post.onerror = () => reject(new Error("The upload broke off. The service may be down, or the file too large."));
      post.onabort = () => reject(signal.reason);
      signal?.addEventListener("abort", () => post.abort());
      post.send(form);
    });
  return (await authorised(send)).json();
}

/** Hands a file to the browser's download manager, which streams it to disk but sends no header of ours. */
export async function download(href, name) {
  const url = locate(href);
  const trial = await request(href, { headers: { Range: "bytes=0-0" } }); // so an error is shown, not saved as a file
  await trial.body.cancel();
  if (currentKey()) {
    const limits = `Path=${url.pathname}; Max-Age=${DOWNLOAD_COOKIE_SECONDS}; SameSite=Strict`;
    document.cookie = `tilelabel_download=${currentKey()}; ${limits}${url.protocol === "https:" ? "; Secure" : ""}`;
  }
  element("a", { href: url, download: name }).click();
}
