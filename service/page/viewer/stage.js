// Drawing. A frame is drawn only when something has changed, with as many points as the device can take.

import {
  DepthTexture,
  FullScreenQuad,
  PerspectiveCamera,
  Vector2,
  Vector3,
  WebGLRenderer,
  WebGLRenderTarget,
} from "../vendor/three.js";
import { Cloud } from "./cloud.js";
import { chooseNodes, focalLength } from "./detail.js";
import { lightingMaterial, pointMaterial } from "./shaders.js";

const POINT_BUDGET = 4e6;
const LEAST_BUDGET = 250_000; // the largest node
const STILL_FACTOR = 5; // a still frame may take so much longer than a moving one
const SLOW_FRAME_MS = 40;
const SETTLE_MS = 200;
const WIDEST_GAP = 8; // pixels

/** Sends "draw" with each frame, and "settle" when movement has ended. */
export class Stage extends EventTarget {
  camera = new PerspectiveCamera(35);
  target = new Vector3(); // what the camera turns about
  size = new Vector2(1, 1); // in CSS pixels
  pointSize = 1;
  #picture = new WebGLRenderTarget(1, 1, { depthTexture: new DepthTexture() });
  #lighting = new FullScreenQuad(lightingMaterial(this.#picture));
  #movingBudget = POINT_BUDGET / STILL_FACTOR;
  #isMoving = false;
  #frame = 0;
  #frameMs = 0;
  #settling = 0;

  constructor(canvas, palette) {
    super();
    const context = canvas.getContext("webgl2", { antialias: false, depth: false });
    if (!context)
      throw new Error("The 3D view needs WebGL 2, which is missing or turned off. Metrics and downloads still work.");
    Object.assign(this, { canvas, palette, renderer: new WebGLRenderer({ canvas, context }) });
    this.material = pointMaterial(palette.texture);
    this.camera.up.set(0, 0, 1);
    palette.addEventListener("change", () => this.redraw());
    canvas.addEventListener("webglcontextrestored", () => this.redraw());
    new ResizeObserver(() => this.resize()).observe(canvas);
  }

  open(view, signal) {
    // A slow device would otherwise spend its time on pictures of half-read nodes.
    const onRead = () => this.#redrawAfter(Math.min(SETTLE_MS / 2 + this.#frameMs, 5 * SETTLE_MS));
    this.cloud = new Cloud(view, this.material, onRead, signal);
    this.resize();
  }

  resize() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (!width || !height) return;
    this.size.set(width, height);
    this.camera.aspect = width / height;
    const ratio = Math.min(Math.max(devicePixelRatio, 1.5), 2); // spare pixels smooth the edges
    this.renderer.setDrawingBufferSize(width, height, ratio);
    this.#picture.setSize(this.canvas.width, this.canvas.height);
    this.#draw(); // resizing has blanked the canvas
  }

  get distance() {
    return this.camera.position.distanceTo(this.target);
  }

  /** At the target. */
  get metresPerPixel() {
    return this.distance / focalLength(this.camera, this.size.y);
  }

  redraw() {
    this.canvas.ariaBusy = true;
    this.#frame ||= requestAnimationFrame((start) => {
      this.#frame = 0;
      this.#draw();
      const wasMoving = this.#isMoving;
      requestAnimationFrame((end) => {
        this.#frameMs = end - start;
        if (wasMoving) this.#adaptBudget(this.#frameMs);
      });
    });
  }

  /** Redraw quickly now, and in full once things are still. */
  move() {
    this.#isMoving = true;
    clearTimeout(this.#settling);
    this.#settling = 0;
    this.#redrawAfter(SETTLE_MS);
    this.redraw();
  }

  #redrawAfter(milliseconds) {
    this.#settling ||= setTimeout(() => {
      this.#settling = 0;
      if (this.#isMoving) this.dispatchEvent(new Event("settle"));
      this.#isMoving = false;
      this.redraw();
    }, milliseconds);
  }

  #adaptBudget(milliseconds) {
    const budget = this.#movingBudget * Math.min(Math.max(SLOW_FRAME_MS / milliseconds, 0.4), 1.1);
    this.#movingBudget = Math.min(Math.max(budget, LEAST_BUDGET), POINT_BUDGET);
  }

  #draw() {
    const { camera, cloud, renderer, size } = this;
    if (!cloud || cloud.signal.aborted) return;
    Object.assign(camera, { near: this.distance / 100, far: this.distance * 1e4 }).updateProjectionMatrix();
    camera.updateMatrixWorld();
    const budget = Math.min(this.#movingBudget * (this.#isMoving ? 1 : STILL_FACTOR), POINT_BUDGET);
    const { chosen, gap } = chooseNodes(cloud.view.roots, camera, size.y, budget);
    cloud.show(chosen.map(({ node }) => node));
    this.dispatchEvent(new Event("draw"));

    const focal = focalLength(camera, size.y);
    const { uniforms } = this.material;
    uniforms.gap.value = Math.min(chosen.find(({ node }) => !cloud.has(node))?.gap ?? gap, WIDEST_GAP);
    uniforms.spacing.value = cloud.view.spacing * focal;
    uniforms.zoom.value = this.pointSize * renderer.getPixelRatio();
    uniforms.colourBy.value = this.palette.mode.colourBy;
    uniforms.hideBy.value = this.palette.mode.hideBy;
    this.#lighting.material.uniforms.pixel.value.set(1 / size.x, 1 / size.y);
    this.#lighting.material.uniforms.focal.value = focal;

    renderer.setRenderTarget(this.#picture);
    renderer.render(cloud.scene, camera);
    renderer.setRenderTarget(null);
    this.#lighting.render(renderer);
    this.canvas.ariaBusy = cloud.isLoading || this.#isMoving;
  }
}
