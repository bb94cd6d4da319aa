/** @file The viewer's entry point: creates its parts when it is first imported, and connects its controls. */

import { VERDICT_NAMES } from "../colours.js";
import { byId, setText, showError } from "../dom.js";
import { capitalise } from "../format.js";
import { onKeys } from "./keyboard.js";
import { showLegend } from "./legend.js";
import { Navigation } from "./navigation.js";
import { Palette } from "./palette.js";
import { centrePixel, eventPixel, pickPoint } from "./picking.js";
import { drawNorthArrow, drawScaleBar } from "./scale_and_north.js";
import { CrossSection } from "./section.js";
import { ATTRIBUTE, openViewFile } from "./view_file.js";
import { Viewport } from "./viewport.js";

const MAX_CLICK_PIXELS = 4; // a pointer that moves further is dragging
const MODES_THAT_NEED_SCORES = ["error", "reference"];

const canvas = byId("canvas");
const modeInputs = [...byId("modes").querySelectorAll("input")];
const palette = new Palette();
const viewport = new Viewport(canvas, palette);
const navigation = new Navigation(viewport);
const crossSection = new CrossSection(viewport, navigation.controls);

let report = null; // of the job that is shown
let shownLoadError = null;

setUpCanvas();
setUpControls();

/** Shows the view file at `href` until `signal` is aborted. `jobReport` gives the names of its classes. */
export async function showView(href, jobReport, signal) {
  const view = await openViewFile(href, signal);
  signal.throwIfAborted();
  report = jobReport;
  resetColours();
  setText(byId("readout"), "");
  byId("notice").hidden = true;
  byId("viewer").hidden = false;
  crossSection.close();
  signal.addEventListener("abort", () => crossSection.close());
  viewport.open(view, signal);
  navigation.reset();
}

function setUpCanvas() {
  viewport.addEventListener("draw", () => {
    drawScaleBar(viewport.metresPerPixel);
    drawNorthArrow(navigation.controls.getAzimuthalAngle());
    showLoadError();
  });
  canvas.addEventListener("pointerdown", (down) => {
    canvas.onclick = (up) => {
      const movedPixels = Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY);
      if (movedPixels < MAX_CLICK_PIXELS) showPointAt(eventPixel(up, canvas));
    };
  });
  onKeys(canvas, { Enter: () => showPointAt(centrePixel(viewport), "No point at the centre") });
}

function setUpControls() {
  byId("modes").onchange = applyColourMode;
  byId("fit").onclick = () => navigation.fit();
  byId("from-above").onclick = () => navigation.lookFromAbove();
  byId("north").onclick = () => navigation.faceNorth();
  byId("full-screen").hidden = !document.fullscreenEnabled;
  byId("full-screen").onclick = () => toggleFullScreen().catch(showError);
  byId("point-size").oninput = ({ target }) => {
    viewport.pointSizeFactor = target.valueAsNumber;
    viewport.redrawMoving();
  };
}

function toggleFullScreen() {
  return document.fullscreenElement ? document.exitFullscreen() : byId("display").requestFullscreen();
}

/** Offers the colour modes that the report allows, and shows every point, coloured by class. */
function resetColours() {
  for (const input of modeInputs) {
    input.parentElement.hidden = !report.evaluation && MODES_THAT_NEED_SCORES.includes(input.value);
    input.checked = input.value === "class";
  }
  palette.hiddenClasses.clear();
  applyColourMode();
}

function applyColourMode() {
  const modeName = modeInputs.find((input) => input.checked).value;
  palette.setMode(modeName);
  showLegend(palette, modeName, report);
}

/** Changes the readout only when the error changes, so that each frame does not erase a point's description. */
function showLoadError() {
  const message = viewport.nodes.error?.message ?? null;
  if (message === shownLoadError) return;
  shownLoadError = message;
  setText(byId("readout"), message ? `Some points could not be read. ${capitalise(message)}` : "");
}

function showPointAt(pixel, textIfNone = "") {
  const point = pickPoint(viewport, pixel);
  setText(byId("readout"), point ? describePoint(point) : textIfNone);
}

/** For example, "Building · 93% confident · height 512.30 m". */
function describePoint({ position, attributes }) {
  const confidence = attributes[ATTRIBUTE.confidence];
  const verdict = VERDICT_NAMES[attributes[ATTRIBUTE.verdict]];
  const label = className(report.classes, attributes[ATTRIBUTE.class]);
  const parts = [capitalise(label)];
  if (confidence) parts.push(`${confidence}% confident`);
  parts.push(`height ${position.z.toFixed(2)} m`);
  if (verdict === "wrong") {
    const reference = className(report.evaluation.classes, attributes[ATTRIBUTE.reference]);
    parts.push(`reference: ${reference}`);
  }
  return parts.join(" · ");
}

function className(classes, code) {
  return classes.find((entry) => entry.code === code).name;
}
