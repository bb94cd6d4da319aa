// How points are coloured and which are hidden, for the 3D view and the profile alike.

import { MODES } from "../colours.js";
import { DataTexture } from "../vendor/three.js";
import { FACT_BYTES } from "./view_file.js";

export class Palette extends EventTarget {
  /** For each value of a byte: the colour that it stands for, and in alpha whether that class is shown. */
  table = new Uint8Array(256 * 4);
  texture = new DataTexture(this.table, 256, 1);
  hidden = new Set();

  setMode(name) {
    this.mode = MODES[name];
    this.update();
  }

  update() {
    for (let value = 0; value < 256; value++) {
      this.table.set([...this.mode.colourOf(value), this.hidden.has(value) ? 0 : 255], 4 * value);
    }
    this.texture.needsUpdate = true;
    this.dispatchEvent(new Event("change"));
  }

  shows(facts, point) {
    return this.table[4 * facts[FACT_BYTES * point + this.mode.hideBy] + 3] > 0;
  }
}
