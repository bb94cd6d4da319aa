/** @file How points are coloured and which are hidden, in the 3D view and the profile alike. */

import { classColour, confidenceColour, verdictColour } from "../colours.js";
import { DataTexture } from "../vendor/three.js";
import { ATTRIBUTE, ATTRIBUTE_BYTES } from "./view_file.js";

const BYTE_VALUES = 256;
const RGBA_BYTES = 4;
const ALPHA_OFFSET = 3;
const OPAQUE = 255;

// For each colour mode: the attribute that gives a point's colour, and the class by which the legend hides it.
const MODES = {
  class: { colourBy: ATTRIBUTE.class, hideBy: ATTRIBUTE.class, colourOf: classColour },
  confidence: { colourBy: ATTRIBUTE.confidence, hideBy: ATTRIBUTE.class, colourOf: confidenceColour },
  error: { colourBy: ATTRIBUTE.verdict, hideBy: ATTRIBUTE.class, colourOf: verdictColour },
  reference: { colourBy: ATTRIBUTE.reference, hideBy: ATTRIBUTE.reference, colourOf: classColour },
};

/** A lookup table from an attribute's value to a colour. Dispatches "change" when the table changes. */
export class Palette extends EventTarget {
  // RGBA for each value. RGB is looked up by `mode.colourBy`. Alpha is looked up by `mode.hideBy`, and is 0 if hidden.
  #table = new Uint8Array(BYTE_VALUES * RGBA_BYTES);
  texture = new DataTexture(this.#table, BYTE_VALUES, 1);
  hiddenClasses = new Set();
  mode = MODES.class;

  /** Colours points by "class", "confidence", "error" or "reference". */
  setMode(name) {
    this.mode = MODES[name];
    this.#updateTable();
  }

  /** Shows or hides the points of a class. */
  setClassShown(code, isShown) {
    if (isShown) {
      this.hiddenClasses.delete(code);
    } else {
      this.hiddenClasses.add(code);
    }
    this.#updateTable();
  }

  /** Whether the point with this index in `attributes` is shown. */
  isShown(attributes, point) {
    const code = attributes[ATTRIBUTE_BYTES * point + this.mode.hideBy];
    return this.#table[RGBA_BYTES * code + ALPHA_OFFSET] > 0;
  }

  /** The opaque colour of each value, as a Uint32Array of ImageData pixels. */
  packedColours() {
    const bytes = this.#table.slice();
    for (let value = 0; value < BYTE_VALUES; value++) {
      bytes[RGBA_BYTES * value + ALPHA_OFFSET] = OPAQUE;
    }
    return new Uint32Array(bytes.buffer);
  }

  #updateTable() {
    for (let value = 0; value < BYTE_VALUES; value++) {
      const alpha = this.hiddenClasses.has(value) ? 0 : OPAQUE;
      this.#table.set([...this.mode.colourOf(value), alpha], RGBA_BYTES * value);
    }
    this.texture.needsUpdate = true;
    this.dispatchEvent(new Event("change"));
  }
}
