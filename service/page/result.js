// The selected job: its progress, and then its view and its report.

import { getJson, linkOf } from "./api.js";
import { byId, count, moment, pause, setText } from "./dom.js";
import { refreshJobs } from "./job_list.js";
import { isUnfinished, stateOf } from "./job_row.js";
import { labelAgain, onSlowClick } from "./new_job.js";
import { showReport } from "./report.js";
import { selectedId } from "./selection.js";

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

/** Ends whatever is being shown, and runs `show(signal)` in its place. */
function replace(show) {
  showing.abort();
  const { signal } = (showing = new AbortController());
  for (const part of ["viewer", "notice", "report"]) byId(part).hidden = true;
  show(signal).catch((error) => signal.aborted || notify("This cannot be shown", error.message));
}

export function showSelected() {
  const id = selectedId();
  byId("welcome").hidden = Boolean(id);
  byId("heading").hidden = byId("tiles").hidden = true;
  document.title = "tilelabel";
  replace(async (signal) => {
    if (!id) return;
    const job = await follow(`v1/jobs/${id}`, signal);
    refreshJobs();
    if (job.status === "failed") return notify("The job failed", job.error);
    onSlowClick(byId("relabel"), "Starting…", () => labelAgain(job));
    await showResult(job, job, signal);
  });
}

/** The job, once it has ended. It outlasts a restart of the service. */
async function follow(href, signal) {
  for (let isFirst = true; ; isFirst = false) {
    try {
      const job = await getJson(href, signal);
      byId("heading").hidden = false;
      setText(byId("title"), job.filename);
      setText(byId("subtitle"), "");
      document.title = `${job.filename} · tilelabel`;
      if (isFirst) byId("stage").scrollIntoView({ block: "nearest" });
      if (!isUnfinished(job)) return job;
      notify(stateOf(job), job.warnings.join(". ") || `${job.progress}%`, { progress: job.progress });
      await pause(POLL_MS);
    } catch (error) {
      if (signal.aborted || (error.status < 500 && error.status !== 429)) throw error;
      notify("Trying again", error.message);
      await pause(RETRY_MS);
    }
  }
}

/** `result` has a file name and links. */
async function showResult(job, result, signal) {
  const report = await getJson(linkOf(result, "metrics"), signal);
  setText(byId("subtitle"), [`${count(report.points)} points`, report.model, moment(job.finished)].join(" · "));
  showReport(result, report);
  const view = linkOf(result, "view");
  if (!report.points) return notify("The file holds no points");
  if (!view) return notify("This job has no 3D view", "It was made without products=view.", { canRelabel: true });
  notify("Opening the view");
  const { showView } = await import("./viewer/viewer.js"); // three.js is most of the page's weight
  await showView(view, report, signal);
}
