/** @file Moving the camera, by pointer and by keyboard. */

import { OrbitControls, Vector3 } from "../vendor/three.js";
import { halfViewSlope } from "./camera.js";
import { onKeys } from "./keyboard.js";
import { centrePixel, eventPixel, pickPoint } from "./picking.js";

const KEY_PAN_PIXELS = 40;
const KEY_TURN_RADIANS = Math.PI / 24;
const MAX_TILT_RADIANS = 0.49 * Math.PI; // from overhead: just above the horizon
const MIN_DISTANCE_METRES = 0.5;
const MAX_DISTANCE_FACTOR = 20; // times the distance at which the cloud fits
const WHEEL_ZOOM_SPEED = 2; // times that of three.js
const DOUBLE_CLICK_ZOOM_FACTOR = 2.5;

const MIN_FIT_DISTANCE_METRES = 5;
const FIT_VIEW_SHARE = 0.97; // of the view that a fitted cloud fills
const FIT_SHIFT_SHARE = 0.07; // of the cloud's diagonal

// Unit vectors from the target to the camera. Overhead leans a little to the south, so that north is up.
const OBLIQUE = new Vector3(0.36, -0.7, 0.62).normalize();
const OVERHEAD = new Vector3(0, -1e-4, 1).normalize();

/** Turns, pans and zooms a viewport's camera about its target. */
export class Navigation {
  constructor(viewport) {
    const { camera, canvas } = viewport;
    const controls = new OrbitControls(camera, canvas);
    controls.target = viewport.target;
    controls.zoomToCursor = true;
    controls.screenSpacePanning = false; // pan over the ground
    controls.minDistance = MIN_DISTANCE_METRES;
    controls.maxPolarAngle = MAX_TILT_RADIANS;
    controls.zoomSpeed = WHEEL_ZOOM_SPEED;
    this.viewport = viewport;
    this.controls = controls;

    controls.addEventListener("change", () => viewport.redrawMoving());
    viewport.addEventListener("moveend", () => this.#moveTargetToSurface());
    canvas.addEventListener("dblclick", (event) => this.#zoomToPoint(eventPixel(event, canvas)));
    onKeys(canvas, {
      arrow: (right, down, withShift) => (withShift ? this.#turn(right, down) : this.#pan(right, down)),
      zoom: (factor) => controls.dollyIn(factor),
      Home: () => this.fit(),
    });
  }

  /** Shows the whole cloud, outliers aside. `direction` is a unit vector from the target to the camera. */
  fit(direction = this.#direction) {
    const { bulk, medianHeight } = this.viewport.view;
    const target = bulk.getCenter(new Vector3()).setZ(medianHeight);

    // The near side looks larger, so aim a little nearer than the centre.
    const diagonal = bulk.min.distanceTo(bulk.max);
    const towardsCamera = direction.clone().setZ(0);
    target.addScaledVector(towardsCamera, FIT_SHIFT_SHARE * diagonal);

    const distance = distanceToFit(bulk, this.viewport.camera, target, direction);
    this.controls.maxDistance = MAX_DISTANCE_FACTOR * distance;
    this.#lookAt(target, direction, distance);
  }

  /** Shows the whole cloud obliquely, as when a view opens. */
  reset() {
    this.fit(OBLIQUE);
  }

  /** Looks straight down on the target, with north up. */
  lookFromAbove() {
    this.#lookAt(this.viewport.target, OVERHEAD, this.viewport.distance);
  }

  /** Turns the camera to face grid north. */
  faceNorth() {
    this.controls.rotateLeft(this.controls.getAzimuthalAngle());
  }

  /** The unit vector from the target to the camera. */
  get #direction() {
    const { camera, target } = this.viewport;
    return camera.position.clone().sub(target).normalize();
  }

  #pan(right, down) {
    this.controls.pan(-right * KEY_PAN_PIXELS, -down * KEY_PAN_PIXELS);
  }

  #turn(right, down) {
    this.controls.rotateLeft(-right * KEY_TURN_RADIANS);
    this.controls.rotateUp(-down * KEY_TURN_RADIANS);
  }

  #lookAt(target, direction, distance) {
    this.viewport.target.copy(target);
    this.viewport.camera.position.copy(target).addScaledVector(direction, distance);
    this.controls.update();
    this.viewport.redrawMoving();
  }

  #zoomToPoint(pixel) {
    const point = pickPoint(this.viewport, pixel);
    if (point) this.#lookAt(point.position, this.#direction, point.distance / DOUBLE_CLICK_ZOOM_FACTOR);
  }

  /** Moves the target along the line of sight onto the points, so that turning and the scale suit hills too. */
  #moveTargetToSurface() {
    const { camera, target } = this.viewport;
    const point = pickPoint(this.viewport, centrePixel(this.viewport));
    if (!point || point.distance <= MIN_DISTANCE_METRES) return;
    const cameraToSurface = this.#direction.multiplyScalar(-point.distance);
    target.addVectors(camera.position, cameraToSurface);
  }
}

/** How many metres from `target`, along `direction`, the camera must be to see every corner of a box. */
function distanceToFit(box, camera, target, direction) {
  const right = camera.up.clone().cross(direction).normalize();
  const up = direction.clone().cross(right);
  const slope = FIT_VIEW_SHARE * halfViewSlope(camera);
  let distance = MIN_FIT_DISTANCE_METRES;
  for (const corner of boxCorners(box)) {
    const offset = corner.sub(target);
    const halfWidth = Math.abs(offset.dot(right));
    const halfHeight = Math.abs(offset.dot(up));
    const distanceFromCorner = Math.max(halfWidth / camera.aspect, halfHeight) / slope;
    distance = Math.max(distance, offset.dot(direction) + distanceFromCorner);
  }
  return distance;
}

function* boxCorners({ min, max }) {
  for (const x of [min.x, max.x]) {
    for (const y of [min.y, max.y]) {
      yield new Vector3(x, y, min.z);
      yield new Vector3(x, y, max.z);
    }
  }
}
