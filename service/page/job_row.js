/** @file One row of the job list or of the uploads, and the wording of a job's status. */

import { element } from "./dom.js";
import { formatTime } from "./format.js";

const STAGE_NAMES = {
  inspect: "Inspecting",
  tile: "Reading points",
  infer: "Labelling",
  stitch: "Writing",
};

/** Whether a job is still waiting or running. */
export function isUnfinished(job) {
  return job.status === "accepted" || job.status === "running";
}

/** A job's status in words. For a successful job, it is the time at which it finished. */
export function statusText(job) {
  switch (job.status) {
    case "accepted":
      return "Waiting";
    case "running":
      return STAGE_NAMES[job.stage] ?? "Running";
    case "failed":
      return "Failed";
    default:
      return formatTime(job.finished);
  }
}

/** A list item with a name, a status, a progress bar and a button that cancels or deletes. */
export class JobRow {
  /** With an `href`, the row is a link. */
  constructor(name, onRemove, href) {
    const title = element("span", { className: "name", title: name }, name);
    this.name = name;
    this.status = element("span");
    this.progressBar = element("progress", { max: 100, ariaHidden: "true" });
    this.body = element(href ? "a" : "div", { className: "row", href }, title, this.status, this.progressBar);
    this.button = element("button", { className: "quiet", onclick: onRemove }, "×");
    this.item = element("li", {}, this.body, this.button);
  }

  /** Updates the row. `progress` is in percent, or null once the job has ended. */
  show(status, progress, hasFailed = false) {
    const hasEnded = progress === null;
    this.status.textContent = progress ? `${status} · ${Math.floor(progress)}%` : status;
    this.status.className = hasFailed ? "status error" : "status muted";
    this.progressBar.hidden = hasEnded;
    this.progressBar.value = progress ?? 0;
    this.button.title = hasEnded ? "Delete" : "Cancel";
    this.button.ariaLabel = `${this.button.title} ${this.name}`;
  }
}
