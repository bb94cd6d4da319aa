// The legend: a key to the colours, and a switch for each class.

import { classColour, LEAST_CONFIDENCE, MODES, VERDICTS } from "../colours.js";
import { byId, capitalised, element, swatch } from "../dom.js";

function confidenceKey() {
  const stops = [0, 1, 2, 3, 4, 5, 6].map((sixth) => LEAST_CONFIDENCE + (sixth * (100 - LEAST_CONFIDENCE)) / 6);
  const ramp = element("div", { className: "ramp" });
  ramp.style.background = `linear-gradient(to right, ${stops.map((stop) => `rgb(${MODES.confidence.colourOf(stop)})`)})`;
  const ends = [`≤ ${LEAST_CONFIDENCE}%`, "100%"].map((text) => element("span", {}, text));
  return [ramp, element("div", { className: "ends" }, ...ends)];
}

function errorKey() {
  const entries = VERDICTS.map((name, verdict) =>
    element("p", {}, swatch(MODES.error.colourOf(verdict)), capitalised(name)),
  );
  return entries.reverse();
}

export function showLegend(palette, modeName, report) {
  const key = { confidence: confidenceKey, error: errorKey }[modeName]?.() ?? [];
  const classes = modeName === "reference" ? referenceClasses(report.evaluation, report.points) : report.classes;
  const switches = classes.map(({ code, name }) => {
    const box = element("input", { type: "checkbox", checked: !palette.hidden.has(code) });
    box.classList.toggle("unseen", !key.length); // a swatch stands for it while classes have their colours
    box.onchange = () => {
      palette.hidden[box.checked ? "delete" : "add"](code);
      palette.update();
    };
    return element("label", {}, box, !key.length && swatch(classColour(code)), capitalised(name));
  });
  byId("key").replaceChildren(...key);
  byId("classes").replaceChildren(...switches);
}

function referenceClasses(evaluation, points) {
  const unscored = evaluation.points < points ? [{ code: 0, name: VERDICTS[0] }] : [];
  return [...evaluation.classes.filter((entry) => entry.reference_points), ...unscored];
}
