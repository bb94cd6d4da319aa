// A result's figures, warnings, downloads, per-class metrics and confusion matrix.

import { download } from "./api.js";
import { classColour } from "./colours.js";
import { briefCount, byId, count, element, percent, pointCount, showError, swatch } from "./dom.js";

const DOWNLOADS = {
  result: "Labelled points",
  metrics: "Metrics",
  dtm: "Terrain model",
  dsm: "Surface model",
  chm: "Canopy height",
  stac: "STAC item",
};

const part = (title, ...content) => element("section", {}, element("h3", { className: "caption" }, title), ...content);
const note = (text) => element("p", { className: "note" }, text);
const cell = (text) => element("td", {}, text);
const header = (scope, ...content) => element("th", { scope }, ...content);
const named = ({ code, name }) => [
  swatch(classColour(code)),
  element("span", { className: "name" }, name),
  element("span", { className: "faint" }, name.endsWith(` ${code}`) ? "" : ` ${code}`), // not "class 64 64"
];

function table(title, className, heads, rows) {
  const head = element("thead", {}, element("tr", {}, ...heads));
  const body = element("tbody", {}, ...rows.map((cells) => element("tr", {}, ...cells)));
  return element("div", { className: "scrolls" }, element("table", { className, ariaLabel: title }, head, body));
}

function classTable(title, classes, columns, explanation) {
  const heads = ["Class", ...Object.keys(columns)].map((name) => header("col", name));
  const rows = classes.map((entry) => [
    header("row", ...named(entry)),
    ...Object.values(columns).map((valueOf) => cell(valueOf(entry))),
  ]);
  return part(title, table(title, "numbers", heads, rows), note(explanation));
}

function figures({ points, classes, evaluation }) {
  const shown = evaluation
    ? { "Overall accuracy": `${percent(evaluation.overall_accuracy)}%`, "Mean IoU": `${percent(evaluation.mean_iou)}%` }
    : { Classes: `${classes.length}` };
  const pairs = Object.entries({ Points: briefCount(points), ...shown });
  const entries = pairs.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));
  return element("dl", { className: "figures" }, ...entries);
}

function downloads({ filename, links }) {
  const buttons = links
    .filter(({ rel }) => rel in DOWNLOADS)
    .map(({ rel, href }) => {
      const name = rel === "metrics" ? `${filename.replace(/\.[^.]*$/, "")}.metrics.json` : ""; // the service names the rest
      const onclick = () => download(href, name).catch(showError);
      return element("button", { className: rel === "result" ? "primary" : "", onclick }, DOWNLOADS[rel]);
    });
  return part("Download", element("div", { className: "downloads" }, ...buttons));
}

function counts({ points, classes }) {
  const columns = {
    Points: (entry) => count(entry.points),
    Share: (entry) => `${percent(entry.points / points)}%`,
    "Conf.": ({ mean_confidence: mean }) => (mean === null ? "–" : `${Math.round(100 * mean)}%`),
  };
  return classTable("Classes", classes, columns, "Conf. is the model’s mean confidence.");
}

function scores({ points, classes }) {
  const column = (score, divisor) => (entry) => (divisor && !entry[divisor] ? "–" : percent(entry[score]));
  const columns = {
    IoU: column("iou"),
    Precision: column("precision", "predicted_points"),
    Recall: column("recall", "reference_points"),
    F1: column("f1"),
  };
  return classTable("Scores", classes, columns, `In percent, over ${count(points)} scored points.`);
}

function confusion({ classes, confusion_matrix: { counts } }) {
  const hasRoom = classes.length <= 8;
  const label = (scope, entry) => {
    const content = hasRoom && scope === "row" ? named(entry) : [swatch(classColour(entry.code)), `${entry.code}`];
    return Object.assign(header(scope, ...content), { title: entry.name, ariaLabel: entry.name });
  };
  const rows = classes.flatMap((truth, row) => {
    const cells = classes.map((given, column) => {
      const points = counts[row][column];
      const share = points / truth.reference_points;
      const made = cell(points ? `${Math.round(100 * share) || "·"}` : "");
      made.title = `${pointCount(points)} of ${truth.name}, labelled ${given.name}`;
      const hue = row === column ? "84 184 160" : "240 120 92";
      if (points) made.style.background = `rgb(${hue} / ${0.08 + 0.8 * Math.sqrt(share)})`;
      return made;
    });
    return truth.reference_points ? [[label("row", truth), ...cells]] : [];
  });
  const matrix = table("Confusion matrix", "matrix", [cell(""), ...classes.map((entry) => label("col", entry))], rows);
  return part(
    "Confusion matrix",
    matrix,
    note("Each row is a reference class, split by label, in percent. A dot is under 0.5."),
  );
}

function warningList(warnings) {
  return part("Warnings", element("ul", { className: "warnings" }, ...warnings.map((text) => element("li", {}, text))));
}

export function showReport(result, report) {
  const { evaluation, warnings } = report;
  const parts = [
    figures(report),
    downloads(result),
    warnings.length && warningList(warnings),
    evaluation && scores(evaluation),
    evaluation && confusion(evaluation),
    report.points && counts(report),
  ];
  byId("report").replaceChildren(...parts.filter(Boolean));
  byId("report").hidden = false;
}
