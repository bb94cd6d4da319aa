/** @file The report's tables: points per class, scores per class, and the confusion matrix. */

import { classColour } from "./colours.js";
import { element, swatch } from "./dom.js";
import { formatNumber, formatPercent, formatPoints } from "./format.js";

const NO_VALUE = "–";
const MAX_NAMED_CLASSES = 8; // a larger confusion matrix has room only for class codes
const RIGHT_CELL_RGB = "84 184 160";
const WRONG_CELL_RGB = "240 120 92";
const MIN_CELL_OPACITY = 0.08;
const CELL_OPACITY_RANGE = 0.8;

/** A table of each class's points, share and mean confidence. */
export function classCountTable(report) {
  return perClassTable("Classes", report.classes, {
    Points: (entry) => formatNumber(entry.points),
    Share: (entry) => `${formatPercent(entry.points / report.points)}%`,
    "Conf.": (entry) => (entry.mean_confidence === null ? NO_VALUE : `${Math.round(100 * entry.mean_confidence)}%`),
  });
}

/** A table of each class's IoU, precision, recall and F1, in percent. */
export function scoreTable(evaluation) {
  return perClassTable("Scores", evaluation.classes, {
    IoU: (entry) => formatPercent(entry.iou),
    Precision: (entry) => (entry.predicted_points ? formatPercent(entry.precision) : NO_VALUE),
    Recall: (entry) => (entry.reference_points ? formatPercent(entry.recall) : NO_VALUE),
    F1: (entry) => formatPercent(entry.f1),
  });
}

/** The confusion matrix, with a row for each reference class, in percent of that row. */
export function confusionMatrix(evaluation) {
  const { classes } = evaluation;
  const { counts } = evaluation.confusion_matrix;
  const hasRoomForNames = classes.length <= MAX_NAMED_CLASSES;
  const headers = classes.map((entry) => matrixHeader("col", entry, classCodeLabel(entry)));
  const rows = [];
  for (const [row, reference] of classes.entries()) {
    if (!reference.reference_points) continue;
    const label = hasRoomForNames ? classNameLabel(reference) : classCodeLabel(reference);
    const cells = classes.map((predicted, column) => matrixCell(reference, predicted, counts[row][column]));
    rows.push([matrixHeader("row", reference, label), ...cells]);
  }
  return table("Confusion matrix", "matrix", [element("td"), ...headers], rows);
}

function matrixHeader(scope, { name }, label) {
  return element("th", { scope, title: name, ariaLabel: name }, ...label);
}

function matrixCell(reference, predicted, points) {
  const title = `${formatPoints(points)} of ${reference.name}, labelled ${predicted.name}`;
  const cell = element("td", { title });
  if (points === 0) return cell;

  const share = points / reference.reference_points;
  const percent = Math.round(100 * share);
  const rgb = predicted === reference ? RIGHT_CELL_RGB : WRONG_CELL_RGB;
  const opacity = MIN_CELL_OPACITY + CELL_OPACITY_RANGE * Math.sqrt(share); // the root keeps small shares visible
  cell.textContent = percent === 0 ? "·" : `${percent}`;
  cell.style.background = `rgb(${rgb} / ${opacity})`;
  return cell;
}

/** A table with a row for each class. `columns` maps a heading to a function from a class's entry to its text. */
function perClassTable(title, classes, columns) {
  const headings = ["Class", ...Object.keys(columns)];
  const headers = headings.map((heading) => element("th", { scope: "col" }, heading));
  const rows = [];
  for (const entry of classes) {
    const header = element("th", { scope: "row" }, ...classNameLabel(entry));
    const cells = Object.values(columns).map((textOf) => element("td", {}, textOf(entry)));
    rows.push([header, ...cells]);
  }
  return table(title, "numbers", headers, rows);
}

/** A table that scrolls sideways if it must. `headers` is an array of cells, and so is each of `rows`. */
function table(title, className, headers, rows) {
  const tableRow = (cells) => element("tr", {}, ...cells);
  const head = element("thead", {}, tableRow(headers));
  const body = element("tbody", {}, ...rows.map(tableRow));
  const content = element("table", { className, ariaLabel: title }, head, body);
  return element("div", { className: "scrollable" }, content);
}

function classNameLabel({ code, name }) {
  const codeText = name.endsWith(` ${code}`) ? "" : ` ${code}`; // not "class 64 64"
  return [
    swatch(classColour(code)),
    element("span", { className: "name" }, name),
    element("span", { className: "muted" }, codeText),
  ];
}

function classCodeLabel({ code }) {
  return [swatch(classColour(code)), `${code}`];
}
