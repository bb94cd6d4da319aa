/** @file The scale bar and the north arrow. */

import { byId, setText } from "../dom.js";
import { formatNumber } from "../format.js";
import { roundStep } from "./numbers.js";

const MAX_BAR_PIXELS = 130;
const METRES_PER_KILOMETRE = 1000;

/** Gives the scale bar the longest round length that fits. */
export function drawScaleBar(metresPerPixel) {
  const metres = roundStep(MAX_BAR_PIXELS * metresPerPixel);
  const kilometres = metres / METRES_PER_KILOMETRE;
  const bar = byId("scale");
  bar.style.width = `${metres / metresPerPixel}px`;
  setText(bar, kilometres < 1 ? `${formatNumber(metres)} m` : `${formatNumber(kilometres)} km`);
}

/** Turns the arrow to grid north, for a camera at this azimuth. */
export function drawNorthArrow(azimuthRadians) {
  byId("north").firstElementChild.style.rotate = `${azimuthRadians}rad`;
}
