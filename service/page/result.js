/** @file The selected job: its progress while it runs, and then its 3D view and its report. */

import { getJson, linkOf, STATUS } from "./api.js";
import { byId, onSlowClick, setText } from "./dom.js";
import { formatPoints, formatTime } from "./format.js";
import { refreshJobs } from "./job_list.js";
import { isUnfinished, statusText } from "./job_row.js";
import { labelAgain } from "./new_job.js";
import { showReport } from "./report.js";
import { hashOf, selectedJobId } from "./selection.js";
import { sleep } from "./sleep.js";
import { showTiles } from "./tile_list.js";

const PROGRESS_REFRESH_MS = 500;
const RETRY_MS = 3000;
const JOB_ELEMENT_IDS = ["heading", "viewer", "notice", "tiles", "report"];

let controller = new AbortController(); // aborted when another job is selected

/** Shows the job that the address names, or else the welcome message. Cancels the previous job's requests. */
export function showSelectedJob() {
  controller.abort();
  controller = new AbortController();
  for (const elementId of JOB_ELEMENT_IDS) {
    byId(elementId).hidden = true;
  }
  const jobId = selectedJobId();
  byId("welcome").hidden = Boolean(jobId);
  document.title = "tilelabel";
  if (jobId) showJobWithRetries(jobId, controller.signal);
}

/** Retries after temporary errors, so that the page survives a restart of the service. */
async function showJobWithRetries(jobId, signal) {
  while (!signal.aborted) {
    try {
      await showJob(jobId, signal);
      return;
    } catch (error) {
      if (signal.aborted) return;
      const isTemporary = error.status >= STATUS.serverError || error.status === STATUS.tooManyRequests;
      if (!isTemporary) {
        showNotice("This cannot be shown", error.message);
        return;
      }
      showNotice("Trying again", error.message);
      await sleep(RETRY_MS);
    }
  }
}

async function showJob(jobId, signal) {
  const job = await waitForJob(`v1/jobs/${jobId}`, signal);
  refreshJobs();
  byId("notice").hidden = true;
  if (job.error) showNotice(job.tiles ? "Not every tile was labelled" : "The job failed", job.error);

  const loading = [];
  if (job.tiles) loading.push(showTiles(job, signal));
  if (linkOf(job, "metrics")) loading.push(showResult(job, signal));
  await Promise.all(loading);
}

/** Shows a job's progress until it ends, and returns the ended job. */
async function waitForJob(href, signal) {
  let job = await getJson(href, signal);
  showHeading(job);
  byId("display").scrollIntoView({ block: "nearest" });
  while (isUnfinished(job)) {
    const text = job.warnings.join(". ") || `${job.progress}%`;
    showNotice(statusText(job), text, { progress: job.progress });
    await sleep(PROGRESS_REFRESH_MS);
    job = await getJson(href, signal);
    showHeading(job);
  }
  return job;
}

function showHeading(job) {
  const setLink = linkOf(job, "set");
  const setId = setLink?.split("/").pop();
  byId("heading").hidden = false;
  setText(byId("title"), job.filename);
  setText(byId("subtitle"), "");
  byId("to-set").hidden = !setLink;
  byId("to-set").href = hashOf(setId);
  document.title = `${job.filename} · tilelabel`;
}

async function showResult(job, signal) {
  const report = await getJson(linkOf(job, "metrics"), signal);
  const subtitleParts = [formatPoints(report.points), report.model, formatTime(job.finished)];
  setText(byId("subtitle"), subtitleParts.join(" · "));
  showReport(job, report);
  if (job.tiles) return; // a set has no view of its own

  const viewLink = linkOf(job, "view");
  onSlowClick(byId("relabel"), "Starting…", () => labelAgain(job));
  if (!report.points) {
    showNotice("The file holds no points");
  } else if (!viewLink) {
    showNotice("This job has no 3D view", "It was made without products=view.", { canRelabel: true });
  } else {
    showNotice("Opening the view");
    // Loaded only now, because three.js is most of the page's size.
    const { showView } = await import("./viewer/viewer.js");
    await showView(viewLink, report, signal);
  }
}

/** Shows a message in place of the viewer. `progress` is in percent, or null for no progress bar. */
function showNotice(title, text = "", { progress = null, canRelabel = false } = {}) {
  byId("viewer").hidden = true;
  byId("notice").hidden = false;
  setText(byId("notice-title"), title);
  setText(byId("notice-text"), text);
  byId("notice-progress").hidden = progress === null;
  byId("notice-progress").value = progress ?? 0;
  byId("relabel").hidden = !canRelabel;
}
