// The scale bar and the north arrow.

import { byId, count, roundStep, setText } from "../dom.js";

const LONGEST_BAR = 130; // pixels

export function drawCues(metresPerPixel, azimuth) {
  const metres = roundStep(LONGEST_BAR * metresPerPixel);
  byId("scale").style.width = `${metres / metresPerPixel}px`;
  setText(byId("scale"), metres < 1000 ? `${count(metres)} m` : `${count(metres / 1000)} km`);
  byId("north").firstElementChild.style.rotate = `${azimuth}rad`;
}
