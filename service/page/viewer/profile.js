/** @file The profile of a cross-section, and panning and zooming in it. profile_plot.js draws it. */

import { onKeys } from "./keyboard.js";
import { clamp } from "./numbers.js";
import { eventPixel } from "./picking.js";
import { drawProfile, plotArea } from "./profile_plot.js";

const KEY_PAN_PIXELS = 40;
const ZOOM_PER_WHEEL_PIXEL = 1.002;
const MIN_PIXELS_PER_METRE = 0.01;
const MAX_PIXELS_PER_METRE = 2000;

// Fitting leaves out the lowest and highest points, or one bird would shrink everything.
const FIT_LOW_QUANTILE = 0.002;
const FIT_HIGH_QUANTILE = 0.998;
const FIT_SAMPLE_POINTS = 20_000;
const FIT_PADDING_FACTOR = 1.15;
const FIT_PADDING_METRES = 0.1; // so that level ground has a range of heights too

/** A plot of height against distance along a cross-section, with one scale for both. */
export class Profile {
  #chunks = []; // of points, as Strip.readPoints gives them
  #length = 1; // of the section, in metres
  #chosenView = null; // null until the user pans or zooms
  #frameRequest = 0;
  #pointerPixels = new Map(); // of the pointers that are down, by their id

  constructor(canvas, palette) {
    this.canvas = canvas;
    this.palette = palette;
    palette.addEventListener("change", () => this.#redraw());
    new ResizeObserver(() => this.#redraw()).observe(canvas);

    canvas.ondblclick = () => this.#setView(null);
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#pointerPixels.set(event.pointerId, eventPixel(event, canvas));
    };
    canvas.onpointermove = (event) => this.#drag(event);
    canvas.onlostpointercapture = (event) => this.#pointerPixels.delete(event.pointerId);
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.#zoom(ZOOM_PER_WHEEL_PIXEL ** event.deltaY, eventPixel(event, canvas));
    };
    onKeys(canvas, {
      arrow: (right, down) => this.#pan(KEY_PAN_PIXELS * right, KEY_PAN_PIXELS * down),
      zoom: (factor) => this.#zoom(factor),
      Home: () => this.#setView(null),
    });
  }

  /** Empties the plot for a new section, `length` metres long. */
  reset(length) {
    this.#length = length;
    this.#chosenView = null;
    this.show([]);
  }

  /** Plots these chunks of points in place of the current ones. */
  show(chunks) {
    this.#chunks = chunks;
    this.#redraw();
  }

  /** What the plot shows: `distance` and `height` at its centre in metres, and `pixelsPerMetre`. */
  get #view() {
    return this.#chosenView ?? this.#fittedView();
  }

  #setView(view) {
    this.#chosenView = view;
    this.#redraw();
  }

  #fittedView() {
    const heights = sampleHeights(this.#chunks).sort();
    const quantile = (share) => heights[Math.floor(share * heights.length)] ?? 0;
    const low = quantile(FIT_LOW_QUANTILE);
    const high = quantile(FIT_HIGH_QUANTILE);
    const heightRange = FIT_PADDING_FACTOR * (high - low) + FIT_PADDING_METRES;
    const area = plotArea(this.canvas);
    return {
      distance: this.#length / 2,
      height: (low + high) / 2,
      pixelsPerMetre: Math.min(area.width / this.#length, area.height / heightRange),
    };
  }

  #pan(rightPixels, downPixels) {
    const { distance, height, pixelsPerMetre } = this.#view;
    this.#setView({
      distance: distance + rightPixels / pixelsPerMetre,
      height: height - downPixels / pixelsPerMetre,
      pixelsPerMetre,
    });
  }

  /** Zooms out by `factor`, about a pixel of the canvas or else the plot's centre. */
  #zoom(factor, pixel) {
    const area = plotArea(this.canvas);
    const right = pixel ? pixel.x - area.left - area.width / 2 : 0;
    const down = pixel ? pixel.y - area.top - area.height / 2 : 0;
    this.#pan(right, down);
    const view = this.#view;
    const pixelsPerMetre = clamp(view.pixelsPerMetre / factor, MIN_PIXELS_PER_METRE, MAX_PIXELS_PER_METRE);
    this.#setView({ ...view, pixelsPerMetre });
    this.#pan(-right, -down);
  }

  /** One pointer pans, and two pinch. */
  #drag(event) {
    const from = this.#pointerPixels.get(event.pointerId);
    if (!from) return;
    const to = eventPixel(event, this.canvas);
    const other = [...this.#pointerPixels.values()].find((pixel) => pixel !== from);
    if (other) {
      // The added pixel avoids a division by zero.
      const factor = (from.distanceTo(other) + 1) / (to.distanceTo(other) + 1);
      this.#zoom(factor, other);
    } else {
      this.#pan(from.x - to.x, from.y - to.y);
    }
    this.#pointerPixels.set(event.pointerId, to);
  }

  /** Draws in the next frame, once however often it is called. */
  #redraw() {
    if (this.#frameRequest) return;
    this.#frameRequest = requestAnimationFrame(() => {
      this.#frameRequest = 0;
      const isVisible = plotArea(this.canvas).width > 0;
      if (isVisible) drawProfile(this.canvas, this.#view, this.#length, this.#chunks, this.palette);
    });
  }
}

/** About FIT_SAMPLE_POINTS heights, taken evenly from all the chunks, as a Float32Array. */
function sampleHeights(chunks) {
  const pointCount = chunks.reduce((sum, chunk) => sum + chunk.heights.length, 0);
  const stride = Math.floor(pointCount / FIT_SAMPLE_POINTS) + 1;
  const sample = [];
  for (const { heights } of chunks) {
    for (let point = 0; point < heights.length; point += stride) {
      sample.push(heights[point]);
    }
  }
  return Float32Array.from(sample);
}
