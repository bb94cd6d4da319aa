// The selected job: its progress, and then its view and its report.

import { getJson, linkOf } from "./api.js";
import { byId, moment, pause, pointCount, setText } from "./dom.js";
import { refreshJobs } from "./job_list.js";
import { isUnfinished, stateOf } from "./job_row.js";
import { labelAgain, onSlowClick } from "./new_job.js";
import { showReport } from "./report.js";
import { addressOf, selectedId } from "./selection.js";
import { showTiles } from "./tile_list.js";

const POLL_MS = 500;
const RETRY_MS = 3000;
let showing = new AbortController();

/** What stands in the viewer's place. */
function notify(title, text = "", { progress = null, canRelabel = false } = {}) {
  byId("viewer").hidden = true;
  byId("notice").hidden = false;
  setText(byId("notice-title"), title);
  setText(byId("notice-text"), text);
  Object.assign(byId("notice-progress"), { hidden: progress === null, value: progress ?? 0 });
  byId("relabel").hidden = !canRelabel;
}

/** Ends whatever is being shown first. */
export function showSelected() {
  showing.abort();
  const { signal } = (showing = new AbortController());
  const id = selectedId();
  for (const part of ["heading", "viewer", "notice", "tiles", "report"]) byId(part).hidden = true;
  byId("welcome").hidden = Boolean(id);
  document.title = "tilelabel";
  if (id) keepTrying(id, signal);
}

/** It outlasts a restart of the service. */
async function keepTrying(id, signal) {
  while (!signal.aborted) {
    try {
      return await showJob(id, signal);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error.status >= 500 || error.status === 429)) return notify("This cannot be shown", error.message);
      notify("Trying again", error.message);
      await pause(RETRY_MS);
    }
  }
}

async function showJob(id, signal) {
  const job = await follow(`v1/jobs/${id}`, signal);
  refreshJobs();
  byId("notice").hidden = true;
  if (job.error) notify(job.tiles ? "Not every tile was labelled" : "The job failed", job.error);
  await Promise.all([job.tiles && showTiles(job, signal), linkOf(job, "metrics") && showResult(job, signal)]);
}

function showHeading(job) {
  const set = linkOf(job, "set");
  byId("heading").hidden = false;
  setText(byId("title"), job.filename);
  setText(byId("subtitle"), "");
  Object.assign(byId("to-set"), { hidden: !set, href: addressOf({ id: set?.split("/").pop() }) });
  document.title = `${job.filename} · tilelabel`;
}

/** The job, once it has ended. */
async function follow(href, signal) {
  for (let isFirst = true; ; isFirst = false) {
    const job = await getJson(href, signal);
    showHeading(job);
    if (isFirst) byId("stage").scrollIntoView({ block: "nearest" });
    if (!isUnfinished(job)) return job;
    notify(stateOf(job), job.warnings.join(". ") || `${job.progress}%`, { progress: job.progress });
    await pause(POLL_MS);
  }
}

async function showResult(job, signal) {
  const report = await getJson(linkOf(job, "metrics"), signal);
  setText(byId("subtitle"), [pointCount(report.points), report.model, moment(job.finished)].join(" · "));
  showReport(job, report);
  if (job.tiles) return;
  const view = linkOf(job, "view");
  onSlowClick(byId("relabel"), "Starting…", () => labelAgain(job));
  if (!report.points) return notify("The file holds no points");
  if (!view) return notify("This job has no 3D view", "It was made without products=view.", { canRelabel: true });
  notify("Opening the view");
  const { showView } = await import("./viewer/viewer.js"); // three.js is most of the page's weight
  await showView(view, report, signal);
}
