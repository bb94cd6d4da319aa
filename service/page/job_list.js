// The list of jobs, a page at a time.

import { getJson, linkOf, request } from "./api.js";
import { byId, setText, showError } from "./dom.js";
import { isUnfinished, Row, stateOf } from "./job_row.js";
import { addressOf, select, selectedId } from "./selection.js";

const BUSY_POLL_MS = 1000;
const IDLE_POLL_MS = 10_000;

const trail = ["v1/jobs?limit=12"]; // the pages from the newest to the one shown
let rows = new Map();
let timer;
let latestRequest = 0;

export async function refreshJobs() {
  clearTimeout(timer);
  const number = ++latestRequest;
  const page = await getJson(trail.at(-1)).catch((error) => ({ error }));
  if (number !== latestRequest) return;
  if (page.jobs?.length === 0 && trail.length > 1) return turn(() => trail.pop());
  setText(byId("jobs-note"), page.error?.message ?? (page.jobs.length ? "" : "None yet."));
  if (page.jobs) showPage(page);
  if (!document.hidden) timer = setTimeout(refreshJobs, page.jobs?.some(isUnfinished) ? BUSY_POLL_MS : IDLE_POLL_MS);
}

export function showNewestJobs() {
  trail.length = 1;
  return refreshJobs();
}

/** Rows that stay are not moved or rebuilt, so they keep the keyboard's focus. */
function showPage(page) {
  const list = byId("job-list");
  const before = rows;
  rows = new Map(page.jobs.map((job) => [job.id, before.get(job.id) ?? newRow(job)]));
  for (const [id, row] of before) if (!rows.has(id)) row.item.remove();
  page.jobs.forEach((job, place) => {
    const row = rows.get(job.id);
    row.show(stateOf(job), isUnfinished(job) ? job.progress : null, job.status === "failed");
    row.body.ariaCurrent = job.id === selectedId();
    if (list.children[place] !== row.item) list.insertBefore(row.item, list.children[place]);
  });
  byId("newer").hidden = trail.length === 1;
  byId("older").hidden = !linkOf(page, "next");
  byId("older").onclick = () => turn(() => trail.push(linkOf(page, "next")));
}

const newRow = (job) => new Row(job.filename, () => remove(job).catch(showError), addressOf(job));

async function remove(job) {
  if (!confirm(`Remove the job for ${job.filename}, with its files?`)) return;
  await request(linkOf(job, "self"), { method: "DELETE" });
  if ([location.hash, byId("to-set").hash].includes(addressOf(job))) select(null); // it, or a tile of it, is shown
  await turn(() => {});
}

/** Changes the list from under the button that was pressed. */
function turn(change) {
  change();
  byId("jobs-title").focus();
  return refreshJobs();
}

byId("newer").onclick = () => turn(() => trail.pop());
document.addEventListener("visibilitychange", refreshJobs);
