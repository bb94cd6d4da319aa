/** @file Drawing a profile on a 2D canvas: its points, grid and labels. Pixels are CSS pixels unless said otherwise. */

import { formatNumber } from "../format.js";
import { clamp, roundStep } from "./numbers.js";
import { ATTRIBUTE_BYTES } from "./view_file.js";

const MARGIN_PIXELS = { left: 62, right: 20, top: 4, bottom: 26 };

const POINT_SIZE_METRES = 0.12;
const MIN_POINT_PIXELS = 1.5;
const MAX_POINT_PIXELS = 4;

const MAX_DISTANCE_STEP_PIXELS = 130; // between grid lines
const MAX_HEIGHT_STEP_PIXELS = 60;
const TICK_PIXELS = 4; // by which a grid line reaches into the margin
const TOP_CLEARANCE_PIXELS = 4; // a label nearer to the top would be cut off
const ROUNDING_METRES = 1e-6; // keeps the grid line at 0 m when it lies on the left edge

const AXIS_FONT = "11px";
const DISTANCE_LABEL_PIXELS = 14; // below the plot
const HEIGHT_LABEL_PIXELS = 9; // left of the plot
const END_FONT = "600 12px";
const END_LABEL_INSET_PIXELS = 6;
const END_LABEL_TOP_PIXELS = 9;

/** The part of a canvas inside the margins, as { left, top, width, height } in pixels. */
export function plotArea(canvas) {
  const { left, right, top, bottom } = MARGIN_PIXELS;
  return {
    left,
    top,
    width: canvas.clientWidth - left - right,
    height: canvas.clientHeight - top - bottom,
  };
}

/**
 * Draws the points in `chunks`, of a section that is `length` metres long.
 *
 * `view` has the `distance` and `height` at the plot's centre in metres, and `pixelsPerMetre`.
 */
export function drawProfile(canvas, view, length, chunks, palette) {
  const area = plotArea(canvas);
  const { pixelsPerMetre } = view;
  const plot = {
    width: area.width,
    height: area.height,
    leftMetres: view.distance - area.width / 2 / pixelsPerMetre,
    topMetres: view.height + area.height / 2 / pixelsPerMetre,
    pixelsPerMetre,
  };

  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  const image = rasterisePoints(plot, chunks, palette);
  context.putImageData(image, area.left * devicePixelRatio, area.top * devicePixelRatio);

  const style = getComputedStyle(canvas);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.translate(area.left, area.top);
  context.globalCompositeOperation = "destination-over"; // the rest goes behind the points
  context.textBaseline = "middle";
  drawGrid(context, style, plot);
  drawEndLabels(context, style, plot, length);
}

/** An image of the points, in device pixels. A canvas call for each of millions of points would be too slow. */
function rasterisePoints(plot, chunks, palette) {
  const { leftMetres, topMetres, pixelsPerMetre } = plot;
  const width = Math.round(plot.width * devicePixelRatio);
  const height = Math.round(plot.height * devicePixelRatio);
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);

  const colours = palette.packedColours();
  const { colourBy } = palette.mode;
  const pointPixels = clamp(POINT_SIZE_METRES * pixelsPerMetre, MIN_POINT_PIXELS, MAX_POINT_PIXELS);
  const size = Math.round(pointPixels * devicePixelRatio);
  const devicePixelsPerMetre = pixelsPerMetre * devicePixelRatio;

  for (const { distances, heights, attributes } of chunks) {
    for (let point = 0; point < heights.length; point++) {
      const x = Math.round((distances[point] - leftMetres) * devicePixelsPerMetre - size / 2);
      const y = Math.round((topMetres - heights[point]) * devicePixelsPerMetre - size / 2);
      const isOutside = x < 0 || y < 0 || x + size > width || y + size > height;
      if (isOutside || !palette.isShown(attributes, point)) continue;

      const value = attributes[ATTRIBUTE_BYTES * point + colourBy];
      const colour = colours[value];
      for (let row = y; row < y + size; row++) {
        for (let column = x; column < x + size; column++) {
          pixels[row * width + column] = colour;
        }
      }
    }
  }
  return image;
}

function drawGrid(context, style, plot) {
  const { width, height, leftMetres, topMetres, pixelsPerMetre } = plot;
  const lineColour = style.getPropertyValue("--divider");
  const textColour = style.getPropertyValue("--text-muted");
  context.font = `${AXIS_FONT} ${style.fontFamily}`;

  const rightMetres = leftMetres + width / pixelsPerMetre;
  const distanceStep = roundStep(MAX_DISTANCE_STEP_PIXELS / pixelsPerMetre);
  context.textAlign = "center";
  for (const metres of multiplesBetween(leftMetres - ROUNDING_METRES, rightMetres, distanceStep)) {
    const x = Math.round((metres - leftMetres) * pixelsPerMetre);
    context.fillStyle = lineColour;
    context.fillRect(x, 0, 1, height + TICK_PIXELS);
    context.fillStyle = textColour;
    context.fillText(`${formatNumber(metres)} m`, x, height + DISTANCE_LABEL_PIXELS);
  }

  const bottomMetres = topMetres - height / pixelsPerMetre;
  const highestLineMetres = topMetres - TOP_CLEARANCE_PIXELS / pixelsPerMetre;
  const heightStep = roundStep(MAX_HEIGHT_STEP_PIXELS / pixelsPerMetre);
  context.textAlign = "right";
  for (const metres of multiplesBetween(bottomMetres, highestLineMetres, heightStep)) {
    const y = Math.round((topMetres - metres) * pixelsPerMetre);
    context.fillStyle = lineColour;
    context.fillRect(-TICK_PIXELS, y, width + TICK_PIXELS, 1);
    context.fillStyle = textColour;
    context.fillText(`${formatNumber(metres)} m`, -HEIGHT_LABEL_PIXELS, y);
  }
}

/** Writes "A" and "B" just inside the ends of the section. */
function drawEndLabels(context, style, { leftMetres, pixelsPerMetre }, length) {
  const startX = -leftMetres * pixelsPerMetre;
  const endX = (length - leftMetres) * pixelsPerMetre;
  context.font = `${END_FONT} ${style.fontFamily}`;
  context.fillStyle = style.getPropertyValue("--text-muted");
  context.textAlign = "left";
  context.fillText("A", startX + END_LABEL_INSET_PIXELS, END_LABEL_TOP_PIXELS);
  context.textAlign = "right";
  context.fillText("B", endX - END_LABEL_INSET_PIXELS, END_LABEL_TOP_PIXELS);
}

/** The multiples of `step` from `low` to `high`, inclusive. */
function multiplesBetween(low, high, step) {
  const first = Math.ceil(low / step);
  const last = Math.floor(high / step);
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}
