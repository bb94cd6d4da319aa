/** @file The list of jobs, a page at a time, kept up to date by polling. */

import { getJson, linkOf, request } from "./api.js";
import { byId, setText, showError } from "./dom.js";
import { isUnfinished, JobRow, statusText } from "./job_row.js";
import { hashOf, selectedJobId, selectJob } from "./selection.js";

const JOBS_PER_PAGE = 12;
const BUSY_REFRESH_MS = 1000; // while a listed job is unfinished
const IDLE_REFRESH_MS = 10_000;

const pageLinks = [`v1/jobs?limit=${JOBS_PER_PAGE}`]; // from the newest page to the one shown
const rowsById = new Map();
let refreshTimer;
let latestRequestNumber = 0;

/** Fetches and shows the current page of jobs, and does so again at intervals while the tab is visible. */
export async function refreshJobs() {
  clearTimeout(refreshTimer);
  latestRequestNumber += 1;
  const requestNumber = latestRequestNumber;
  const page = await getJson(pageLinks.at(-1)).catch((error) => ({ error }));
  if (requestNumber !== latestRequestNumber) return;

  if (page.error) {
    setText(byId("jobs-note"), page.error.message);
    scheduleRefresh(IDLE_REFRESH_MS);
  } else if (page.jobs.length === 0 && pageLinks.length > 1) {
    await showNewerPage();
  } else {
    showPage(page);
    scheduleRefresh(page.jobs.some(isUnfinished) ? BUSY_REFRESH_MS : IDLE_REFRESH_MS);
  }
}

/** Goes back to the first page of the list. */
export function showNewestJobs() {
  pageLinks.length = 1;
  return refreshJobs();
}

/** Connects the list's buttons, and pauses its polling while the tab is hidden. Call it once. */
export function setUpJobList() {
  byId("newer").onclick = showNewerPage;
  document.addEventListener("visibilitychange", refreshJobs);
}

function scheduleRefresh(delayMs) {
  if (!document.hidden) refreshTimer = setTimeout(refreshJobs, delayMs);
}

function showPage(page) {
  setText(byId("jobs-note"), page.jobs.length ? "" : "None yet.");
  showRows(page.jobs);
  const olderLink = linkOf(page, "next");
  byId("newer").hidden = pageLinks.length === 1;
  byId("older").hidden = !olderLink;
  byId("older").onclick = () => showOlderPage(olderLink);
}

/** Rows that stay are not moved or rebuilt, so that they keep the keyboard focus. */
function showRows(jobs) {
  const listedIds = new Set(jobs.map((job) => job.id));
  for (const [id, row] of rowsById) {
    if (listedIds.has(id)) continue;
    row.item.remove();
    rowsById.delete(id);
  }

  const list = byId("job-list");
  for (const [index, job] of jobs.entries()) {
    if (!rowsById.has(job.id)) rowsById.set(job.id, createRow(job));
    const row = rowsById.get(job.id);
    const progress = isUnfinished(job) ? job.progress : null;
    row.show(statusText(job), progress, job.status === "failed");
    row.body.ariaCurrent = job.id === selectedJobId();
    if (list.children[index] !== row.item) list.insertBefore(row.item, list.children[index]);
  }
}

function createRow(job) {
  const onRemove = () => removeJob(job).catch(showError);
  return new JobRow(job.filename, onRemove, hashOf(job.id));
}

async function removeJob(job) {
  if (!confirm(`Remove the job for ${job.filename}, with its files?`)) return;
  await request(linkOf(job, "self"), { method: "DELETE" });
  const isShown = location.hash === hashOf(job.id);
  const isTileShown = byId("to-set").hash === hashOf(job.id);
  if (isShown || isTileShown) selectJob(null);
  await focusTitleAndRefresh();
}

/** Until the reply comes, the old page's buttons stay and can be clicked again. So both check where the list is. */
function showNewerPage() {
  if (pageLinks.length > 1) pageLinks.pop();
  return focusTitleAndRefresh();
}

function showOlderPage(link) {
  if (pageLinks.at(-1) !== link) pageLinks.push(link);
  return focusTitleAndRefresh();
}

/** The button that has the focus may be gone after the refresh. */
function focusTitleAndRefresh() {
  byId("jobs-title").focus();
  return refreshJobs();
}
