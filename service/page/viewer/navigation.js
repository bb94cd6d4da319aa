// Moving the camera, by pointer and by keyboard.

import { OrbitControls, Vector3 } from "../vendor/three.js";
import { onKeys } from "./keys.js";
import { centreOf, pick, pixelOf } from "./picking.js";

const KEY_PIXELS = 40;
const KEY_TURN = Math.PI / 24;
const OBLIQUE = new Vector3(0.36, -0.7, 0.62).normalize(); // from the target to the camera
const OVERHEAD = new Vector3(0, -1e-4, 1).normalize();

export class Navigation {
  constructor(stage) {
    this.stage = stage;
    const controls = new OrbitControls(stage.camera, stage.canvas);
    this.controls = Object.assign(controls, { target: stage.target, zoomToCursor: true, screenSpacePanning: false });
    Object.assign(controls, { minDistance: 0.5, maxPolarAngle: 0.49 * Math.PI, zoomSpeed: 2 });
    controls.addEventListener("change", () => stage.move());
    stage.addEventListener("settle", () => this.#restOnSurface());
    stage.canvas.addEventListener("dblclick", (event) => this.#approach(pixelOf(event, stage.canvas)));
    onKeys(stage.canvas, {
      arrow: (right, down, isTurn) => {
        if (!isTurn) return controls.pan(-right * KEY_PIXELS, -down * KEY_PIXELS);
        controls.rotateLeft(-right * KEY_TURN);
        controls.rotateUp(-down * KEY_TURN);
      },
      zoom: (factor) => controls.dollyIn(factor),
      Home: () => this.fit(),
    });
  }

  get #direction() {
    return this.stage.camera.position.clone().sub(this.stage.target).normalize();
  }

  #look(target, direction, distance) {
    this.stage.target.copy(target);
    this.stage.camera.position.copy(target).addScaledVector(direction, distance);
    this.controls.update();
    this.stage.move();
  }

  /** Steps back until every corner of the cloud's bulk is in sight. */
  fit(direction = this.#direction) {
    const { camera, cloud } = this.stage;
    const { min, max } = cloud.view.bulk;
    const target = cloud.view.bulk.getCenter(new Vector3()).setZ(cloud.view.usualHeight);
    target.addScaledVector(direction.clone().setZ(0), 0.07 * min.distanceTo(max)); // the near side looks larger
    const right = camera.up.clone().cross(direction).normalize();
    const up = direction.clone().cross(right);
    const slope = 0.97 * Math.tan((camera.fov * Math.PI) / 360);
    const distances = [0, 1, 2, 3, 4, 5, 6, 7].map((bits) => {
      const corner = new Vector3((bits & 1 ? max : min).x, (bits & 2 ? max : min).y, (bits & 4 ? max : min).z).sub(
        target,
      );
      return (
        corner.dot(direction) + Math.max(Math.abs(corner.dot(right)) / camera.aspect, Math.abs(corner.dot(up))) / slope
      );
    });
    const distance = Math.max(...distances, 5);
    this.controls.maxDistance = 20 * distance;
    this.#look(target, direction, distance);
  }

  start() {
    this.fit(OBLIQUE);
  }

  fromAbove() {
    this.#look(this.stage.target, OVERHEAD, this.stage.distance);
  }

  faceNorth() {
    this.controls.rotateLeft(this.controls.getAzimuthalAngle());
  }

  #approach(pixel) {
    const hit = pick(this.stage, pixel);
    if (hit) this.#look(hit.place, this.#direction, hit.distance / 2.5);
  }

  /** Slides the target along the line of sight onto the points, so that turning, zooming and the scale suit hills too. */
  #restOnSurface() {
    const { camera, target } = this.stage;
    const hit = pick(this.stage, centreOf(this.stage));
    if (hit?.distance > this.controls.minDistance)
      target.copy(this.#direction.multiplyScalar(-hit.distance).add(camera.position));
  }
}
