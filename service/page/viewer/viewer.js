// The viewer's controls, tied to its parts.

import { BYTES, VERDICTS } from "../colours.js";
import { byId, capitalised, setText, showError } from "../dom.js";
import { drawCues } from "./cues.js";
import { onKeys } from "./keys.js";
import { showLegend } from "./legend.js";
import { Navigation } from "./navigation.js";
import { Palette } from "./palette.js";
import { centreOf, pick, pixelOf } from "./picking.js";
import { Section } from "./section.js";
import { Stage } from "./stage.js";
import { openView } from "./view_file.js";

const CLICK_PIXELS = 4; // a pointer that moves further is dragging
const canvas = byId("canvas");
const modes = [...byId("modes").querySelectorAll("input")];
const palette = new Palette();
const stage = new Stage(canvas, palette);
const navigation = new Navigation(stage);
const section = new Section(stage, navigation.controls);
let report;
let shownError = null;

export async function showView(href, ofResult, signal) {
  const view = await openView(href, signal);
  signal.throwIfAborted();
  report = ofResult;
  for (const mode of modes)
    mode.parentElement.hidden = !report.evaluation && ["error", "reference"].includes(mode.value);
  modes[0].checked = true;
  palette.hidden.clear();
  setMode();
  setText(byId("readout"), "");
  byId("notice").hidden = true;
  byId("viewer").hidden = false;
  section.setOpen(false);
  signal.addEventListener("abort", () => section.setOpen(false));
  stage.open(view, signal);
  navigation.start();
}

function setMode() {
  const name = modes.find((mode) => mode.checked).value;
  palette.setMode(name);
  showLegend(palette, name, report);
}

function describe({ place, facts }) {
  const nameOf = (classes, byte) => classes.find(({ code }) => code === facts[byte]).name;
  const verdict = VERDICTS[facts[BYTES.verdict]];
  const parts = [
    capitalised(nameOf(report.classes, BYTES.class)),
    facts[BYTES.confidence] && `${facts[BYTES.confidence]}% confident`,
    `height ${place.z.toFixed(2)} m`,
    verdict === "wrong" && `reference: ${nameOf(report.evaluation.classes, BYTES.reference)}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function readPoint(pixel, otherwise = "") {
  const hit = pick(stage, pixel);
  setText(byId("readout"), hit ? describe(hit) : otherwise);
}

stage.addEventListener("draw", () => {
  drawCues(stage.metresPerPixel, navigation.controls.getAzimuthalAngle());
  const error = stage.cloud.error?.message ?? null;
  if (error !== shownError)
    setText(byId("readout"), error ? `Some points could not be read. ${capitalised(error)}` : "");
  shownError = error;
});
canvas.addEventListener("pointerdown", (down) => {
  canvas.onclick = (up) =>
    Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) < CLICK_PIXELS && readPoint(pixelOf(up, canvas));
});
onKeys(canvas, { Enter: () => readPoint(centreOf(stage), "No point at the centre") });

byId("modes").onchange = setMode;
byId("home").onclick = () => navigation.fit();
byId("from-above").onclick = () => navigation.fromAbove();
byId("north").onclick = () => navigation.faceNorth();
byId("full-screen").hidden = !document.fullscreenEnabled;
byId("full-screen").onclick = () =>
  (document.fullscreenElement ? document.exitFullscreen() : byId("stage").requestFullscreen()).catch(showError);
byId("point-size").oninput = ({ target }) => {
  stage.pointSize = target.valueAsNumber;
  stage.move();
};
