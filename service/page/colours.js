// Colours as [red, green, blue], and the ways of colouring points.

const rgb = (hex) => [1, 3, 5].map((start) => parseInt(hex.slice(start, start + 2), 16));
export const mix = (from, to, share) => from.map((value, index) => Math.round(value + (to[index] - value) * share));

const CLASSES = {
  0: "#5d6874",
  1: "#a995dc",
  2: "#d9c7a0",
  3: "#c4dc7e",
  4: "#8cc561",
  5: "#459c5a",
  6: "#f0785c",
  7: "#ff4fa3",
  9: "#4d9be6",
  10: "#9c6f4e",
  11: "#9aa3ad",
  12: "#7d8f8c",
  13: "#ffa94d",
  14: "#ffd83d",
  15: "#35d6dc",
  16: "#fff3a8",
  17: "#e59ad0",
  18: "#c45cff",
};
const SPARE = ["#5b8def", "#f2a541", "#3fc1a0", "#e86a92", "#b5c94a", "#b784e0", "#58c4e8", "#d98b5f"];
const DOUBT = ["#6a23b8", "#a02ca8", "#d43f80", "#f2684f", "#faa03c", "#f7d070", "#d3d9d8"].map(rgb); // so that it stands out
export const LEAST_CONFIDENCE = 40; // percent: the dark end of the ramp

export const classColour = (code) => rgb(CLASSES[code] ?? SPARE[code % SPARE.length]);

function confidenceColour(percent) {
  if (!percent) return classColour(0); // the point kept its input class
  const place = (Math.max(percent - LEAST_CONFIDENCE, 0) / (100 - LEAST_CONFIDENCE)) * (DOUBT.length - 1);
  const below = Math.min(Math.floor(place), DOUBT.length - 2);
  return mix(DOUBT[below], DOUBT[below + 1], place - below);
}

export const VERDICTS = ["not scored", "right", "wrong"];
const verdictColour = (verdict) => rgb(["#4a5d78", "#c9ced3", "#ff3d2e"][verdict] ?? "#000000");

/** A point has four bytes. One picks its colour, and one is the class by which the legend hides it. */
export const BYTES = { class: 0, confidence: 1, reference: 2, verdict: 3 };
export const MODES = {
  class: { colourBy: BYTES.class, hideBy: BYTES.class, colourOf: classColour },
  confidence: { colourBy: BYTES.confidence, hideBy: BYTES.class, colourOf: confidenceColour },
  error: { colourBy: BYTES.verdict, hideBy: BYTES.class, colourOf: verdictColour },
  reference: { colourBy: BYTES.reference, hideBy: BYTES.reference, colourOf: classColour },
};
