/** @file The legend: a key to the colours, and a checkbox that shows or hides each class. */

import {
  classColour,
  CONFIDENCE_RAMP,
  MIN_CONFIDENCE_PERCENT,
  NEVER_CLASSIFIED,
  VERDICT_NAMES,
  verdictColour,
} from "../colours.js";
import { byId, element, swatch } from "../dom.js";
import { capitalise } from "../format.js";

/** Shows the legend of a colour mode: "class", "confidence", "error" or "reference". */
export function showLegend(palette, modeName, report) {
  const key = colourKey(modeName);
  const isColouredByClass = key.length === 0;
  const classes = modeName === "reference" ? referenceClasses(report) : report.classes;
  const checkboxes = classes.map((entry) => classCheckbox(palette, entry, isColouredByClass));
  byId("colour-key").replaceChildren(...key);
  byId("classes").replaceChildren(...checkboxes);
}

/** The elements that explain a mode's colours. Class colours need none, since the checkboxes show them. */
function colourKey(modeName) {
  if (modeName === "confidence") return confidenceKey();
  if (modeName === "error") return errorKey();
  return [];
}

function confidenceKey() {
  const stops = CONFIDENCE_RAMP.map((colour) => `rgb(${colour})`);
  const ramp = element("div", { className: "ramp" });
  ramp.style.background = `linear-gradient(to right, ${stops.join(", ")})`;
  const low = element("span", {}, `≤ ${MIN_CONFIDENCE_PERCENT}%`);
  const high = element("span", {}, "100%");
  return [ramp, element("div", { className: "ramp-labels" }, low, high)];
}

function errorKey() {
  const lines = [];
  for (const [verdict, name] of VERDICT_NAMES.entries()) {
    lines.push(element("p", {}, swatch(verdictColour(verdict)), capitalise(name)));
  }
  return lines.reverse(); // "wrong" first
}

/** The classes that occur in the reference, and an entry for the unscored points if there are any. */
function referenceClasses({ evaluation, points }) {
  const classes = evaluation.classes.filter((entry) => entry.reference_points > 0);
  if (evaluation.points < points) classes.push({ code: NEVER_CLASSIFIED, name: "not scored" });
  return classes;
}

/** A labelled checkbox. With `asSwatch`, a dot of the class's colour is shown in place of the box. */
function classCheckbox(palette, { code, name }, asSwatch) {
  const checkbox = element("input", { type: "checkbox", checked: !palette.hiddenClasses.has(code) });
  checkbox.classList.toggle("invisible-input", asSwatch);
  checkbox.onchange = () => palette.setClassShown(code, checkbox.checked);
  const dot = asSwatch ? swatch(classColour(code)) : null;
  return element("label", {}, checkbox, dot, capitalise(name));
}
