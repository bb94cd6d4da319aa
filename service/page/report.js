/** @file The report of a finished job: headline figures, downloads, warnings and tables. */

import { download } from "./api.js";
import { byId, element, showError } from "./dom.js";
import { formatCompact, formatNumber, formatPercent } from "./format.js";
import { classCountTable, confusionMatrix, scoreTable } from "./report_tables.js";

// The label of a download button, by the relation of the job's link.
const DOWNLOAD_LABELS = {
  result: "Labelled points",
  metrics: "Metrics",
  dtm: "Terrain model",
  dsm: "Surface model",
  chm: "Canopy height",
  stac: "STAC item",
};

/** Shows a job's report, which is the JSON behind its `metrics` link. */
export function showReport(job, report) {
  const { evaluation, warnings } = report;
  const parts = [headlineFigures(report), section("Download", downloadButtons(job))];
  if (warnings.length) {
    parts.push(section("Warnings", warningList(warnings)));
  }
  if (evaluation) {
    const scoreNote = `In percent, over ${formatNumber(evaluation.points)} scored points.`;
    const matrixNote = "Each row is a reference class, split by label, in percent. A dot is under 0.5.";
    parts.push(section("Scores", scoreTable(evaluation), scoreNote));
    parts.push(section("Confusion matrix", confusionMatrix(evaluation), matrixNote));
  }
  if (report.points) {
    parts.push(section("Classes", classCountTable(report), "Conf. is the model’s mean confidence."));
  }
  byId("report").replaceChildren(...parts);
  byId("report").hidden = false;
}

function section(title, content, noteText) {
  const heading = element("h3", { className: "caption" }, title);
  const note = noteText ? element("p", { className: "note" }, noteText) : null;
  return element("section", {}, heading, content, note);
}

function headlineFigures({ points, classes, evaluation }) {
  const figures = [figure("Points", formatCompact(points))];
  if (evaluation) {
    figures.push(figure("Overall accuracy", `${formatPercent(evaluation.overall_accuracy)}%`));
    figures.push(figure("Mean IoU", `${formatPercent(evaluation.mean_iou)}%`));
  } else {
    figures.push(figure("Classes", `${classes.length}`));
  }
  return element("dl", { className: "figures" }, ...figures);
}

function figure(name, value) {
  return element("div", {}, element("dt", {}, name), element("dd", {}, value));
}

function downloadButtons(job) {
  const links = job.links.filter((link) => link.rel in DOWNLOAD_LABELS);
  const buttons = links.map((link) => downloadButton(link, job.filename));
  return element("div", { className: "downloads" }, ...buttons);
}

function downloadButton({ rel, href }, inputFilename) {
  const stem = inputFilename.replace(/\.[^.]*$/, "");
  const filename = rel === "metrics" ? `${stem}.metrics.json` : ""; // the service names the other files
  const button = element("button", { className: rel === "result" ? "primary" : "" }, DOWNLOAD_LABELS[rel]);
  button.onclick = () => download(href, filename).catch(showError);
  return button;
}

function warningList(warnings) {
  const items = warnings.map((text) => element("li", {}, text));
  return element("ul", { className: "warnings" }, ...items);
}
