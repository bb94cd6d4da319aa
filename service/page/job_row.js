// One line of the job list or of the uploads, and the words for a job's state.

import { element, moment } from "./dom.js";

const STAGES = { inspect: "Inspecting", tile: "Reading points", infer: "Labelling", stitch: "Writing" };

export const isUnfinished = (job) => job.status === "accepted" || job.status === "running";

export function stateOf(job) {
  if (job.status === "running") return STAGES[job.stage] ?? "Running";
  return { accepted: "Waiting", failed: "Failed" }[job.status] ?? moment(job.finished);
}

export class Row {
  /** With an `href`, the row is a link. */
  constructor(name, onRemove, href) {
    this.name = name;
    this.state = element("span");
    this.bar = element("progress", { max: 100, ariaHidden: "true" });
    const title = element("span", { className: "name", title: name }, name);
    this.body = element(href ? "a" : "div", { className: "row", href }, title, this.state, this.bar);
    this.button = element("button", { className: "quiet", onclick: onRemove }, "×");
    this.item = element("li", {}, this.body, this.button);
  }

  /** `progress` is a percentage, or null once there is nothing left to cancel. */
  show(state, progress, isBad = false) {
    this.state.textContent = progress ? `${state} · ${Math.floor(progress)}%` : state;
    this.state.className = isBad ? "state bad" : "state faint";
    this.bar.hidden = progress === null;
    this.bar.value = progress ?? 0;
    this.button.title = progress === null ? "Delete" : "Cancel";
    this.button.ariaLabel = `${this.button.title} ${this.name}`;
  }
}
