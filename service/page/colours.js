/** @file The colours of classes, confidences and errors. A colour is [red, green, blue], each from 0 to 255. */

const CLASS_COLOURS = {
  0: "#5d6874", // never classified
  1: "#a995dc", // unclassified
  2: "#d9c7a0", // ground
  3: "#c4dc7e", // low vegetation
  4: "#8cc561", // medium vegetation
  5: "#459c5a", // high vegetation
  6: "#f0785c", // building
  7: "#ff4fa3", // low noise
  9: "#4d9be6", // water
  10: "#9c6f4e", // rail
  11: "#9aa3ad", // road surface
  12: "#7d8f8c", // overlap
  13: "#ffa94d", // guard wire
  14: "#ffd83d", // conductor wire
  15: "#35d6dc", // transmission tower
  16: "#fff3a8", // wire connector
  17: "#e59ad0", // bridge deck
  18: "#c45cff", // high noise
};
const OTHER_CLASS_COLOURS = ["#5b8def", "#f2a541", "#3fc1a0", "#e86a92", "#b5c94a", "#b784e0", "#58c4e8", "#d98b5f"];
const VERDICT_COLOURS = ["#4a5d78", "#c9ced3", "#ff3d2e"]; // in the order of VERDICT_NAMES
const BLACK = "#000000";

/** The ASPRS code of a point that has no class. */
export const NEVER_CLASSIFIED = 0;

/** How a point's label compares with its reference class, indexed by the view file's verdict byte. */
export const VERDICT_NAMES = ["not scored", "right", "wrong"];

/** The confidence at the start of the ramp. Anything lower has the same colour. */
export const MIN_CONFIDENCE_PERCENT = 40;

/** Evenly spaced colours from MIN_CONFIDENCE_PERCENT to 100%. It ends in grey, so that low confidence stands out. */
export const CONFIDENCE_RAMP = ["#6a23b8", "#a02ca8", "#d43f80", "#f2684f", "#faa03c", "#f7d070", "#d3d9d8"].map(
  parseHex,
);

function parseHex(hex) {
  const channels = [hex.slice(1, 3), hex.slice(3, 5), hex.slice(5, 7)];
  return channels.map((digits) => parseInt(digits, 16));
}

function interpolate(from, to, share) {
  return from.map((value, channel) => Math.round(value + (to[channel] - value) * share));
}

/** The colour of an ASPRS class code. */
export function classColour(code) {
  const fallback = OTHER_CLASS_COLOURS[code % OTHER_CLASS_COLOURS.length];
  return parseHex(CLASS_COLOURS[code] ?? fallback);
}

/** The colour of a confidence in percent, where 0 means that the point kept its input class. */
export function confidenceColour(percent) {
  if (percent === 0) return classColour(NEVER_CLASSIFIED);
  const share = Math.max(percent - MIN_CONFIDENCE_PERCENT, 0) / (100 - MIN_CONFIDENCE_PERCENT);
  const intervals = CONFIDENCE_RAMP.length - 1;
  const position = share * intervals;
  const interval = Math.min(Math.floor(position), intervals - 1);
  return interpolate(CONFIDENCE_RAMP[interval], CONFIDENCE_RAMP[interval + 1], position - interval);
}

/** The colour of a verdict, which is an index into VERDICT_NAMES. */
export function verdictColour(verdict) {
  return parseHex(VERDICT_COLOURS[verdict] ?? BLACK);
}
