/** @file The optics of a three.js perspective camera. */

const RADIANS_PER_DEGREE = Math.PI / 180;

/** The tangent of half the vertical field of view: metres from the view's centre to its top, at a distance of 1 m. */
export function halfViewSlope(camera) {
  return Math.tan((camera.fov / 2) * RADIANS_PER_DEGREE);
}

/** The focal length in pixels: how many of them a metre covers at a distance of 1 m. */
export function focalLength(camera, heightPixels) {
  return heightPixels / 2 / halfViewSlope(camera);
}
