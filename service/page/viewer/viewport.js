/** @file Rendering the 3D view. A frame is drawn only after a change, with as many points as the device can take. */

import {
  DepthTexture,
  FullScreenQuad,
  PerspectiveCamera,
  Vector2,
  Vector3,
  WebGLRenderer,
  WebGLRenderTarget,
} from "../vendor/three.js";
import { focalLength } from "./camera.js";
import { chooseNodes } from "./level_of_detail.js";
import { createLightingMaterial } from "./lighting_shader.js";
import { NodeCache } from "./node_cache.js";
import { clamp } from "./numbers.js";
import { createPointMaterial } from "./point_shader.js";

const FIELD_OF_VIEW_DEGREES = 35;
const NEAR_PLANE_FACTOR = 0.01; // times the distance to the target
const FAR_PLANE_FACTOR = 1e4;
const MIN_PIXEL_RATIO = 1.5; // device pixels per CSS pixel; the extra ones smooth the edges
const MAX_PIXEL_RATIO = 2;
const MAX_GAP_PIXELS = 8; // points are not enlarged to fill wider gaps

// The point budget is the most points in one frame. While the camera moves, it adapts to the time that frames take.
const MAX_BUDGET_POINTS = 4e6;
const MIN_BUDGET_POINTS = 250_000; // the largest node
const STILL_BUDGET_FACTOR = 5; // a still frame's budget over a moving one's
const TARGET_FRAME_MS = 40;
const MIN_BUDGET_CHANGE_FACTOR = 0.4; // from one frame to the next
const MAX_BUDGET_CHANGE_FACTOR = 1.1;

const MOVE_END_MS = 200; // without movement, after which the camera counts as still
const MIN_LOAD_REDRAW_MS = 100; // from loading a node to drawing it
const MAX_LOAD_REDRAW_MS = 1000;

/** The canvas, camera and renderer. Dispatches "draw" with each frame, and "moveend" when movement has stopped. */
export class Viewport extends EventTarget {
  camera = new PerspectiveCamera(FIELD_OF_VIEW_DEGREES);
  target = new Vector3(); // the position that the camera turns about
  size = new Vector2(1, 1); // in CSS pixels
  pointSizeFactor = 1;
  view = null; // the open ViewFile
  nodes = null; // its NodeCache

  #unlitImage = new WebGLRenderTarget(1, 1, { depthTexture: new DepthTexture() });
  #lighting = new FullScreenQuad(createLightingMaterial(this.#unlitImage));
  #movingBudget = MAX_BUDGET_POINTS / STILL_BUDGET_FACTOR;
  #isMoving = false;
  #frameRequest = 0;
  #lastFrameMs = 0;
  #stillFrameTimer = 0;

  constructor(canvas, palette) {
    super();
    const context = canvas.getContext("webgl2", { antialias: false, depth: false });
    if (!context) {
      throw new Error("The 3D view needs WebGL 2, which is missing or turned off. Metrics and downloads still work.");
    }
    this.canvas = canvas;
    this.palette = palette;
    this.renderer = new WebGLRenderer({ canvas, context });
    this.material = createPointMaterial(palette.texture);
    this.camera.up.set(0, 0, 1);
    palette.addEventListener("change", () => this.#redraw());
    canvas.addEventListener("webglcontextrestored", () => this.#redraw());
    new ResizeObserver(() => this.resize()).observe(canvas);
  }

  /** Metres from the camera to the target. */
  get distance() {
    return this.camera.position.distanceTo(this.target);
  }

  /** The scale at the target, in metres per CSS pixel. */
  get metresPerPixel() {
    return this.distance / focalLength(this.camera, this.size.y);
  }

  /** Shows a ViewFile until `signal` is aborted. */
  open(view, signal) {
    const onNodeLoaded = () => {
      // A slow device waits longer, or it would spend its time drawing instead of loading.
      const delayMs = Math.min(MIN_LOAD_REDRAW_MS + this.#lastFrameMs, MAX_LOAD_REDRAW_MS);
      this.#scheduleStillFrame(delayMs);
    };
    this.view = view;
    this.nodes = new NodeCache(view, this.material, onNodeLoaded, signal);
    this.resize();
  }

  /** Adapts the camera and the buffers to the canvas's size on the page. */
  resize() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (!width || !height) return;
    this.size.set(width, height);
    this.camera.aspect = width / height;
    const pixelRatio = clamp(devicePixelRatio, MIN_PIXEL_RATIO, MAX_PIXEL_RATIO);
    this.renderer.setDrawingBufferSize(width, height, pixelRatio);
    this.#unlitImage.setSize(this.canvas.width, this.canvas.height);
    this.#draw(); // at once, because resizing has cleared the canvas
  }

  /** Redraws with few points now, and in full once movement has stopped. */
  redrawMoving() {
    this.#isMoving = true;
    clearTimeout(this.#stillFrameTimer);
    this.#stillFrameTimer = 0;
    this.#scheduleStillFrame(MOVE_END_MS);
    this.#redraw();
  }

  /** Redraws in full after a delay, unless that is already scheduled. */
  #scheduleStillFrame(delayMs) {
    if (this.#stillFrameTimer) return;
    this.#stillFrameTimer = setTimeout(() => {
      this.#stillFrameTimer = 0;
      if (this.#isMoving) this.dispatchEvent(new Event("moveend"));
      this.#isMoving = false;
      this.#redraw();
    }, delayMs);
  }

  /** Draws in the next frame, once however often it is called. */
  #redraw() {
    this.canvas.ariaBusy = true;
    if (this.#frameRequest) return;
    this.#frameRequest = requestAnimationFrame((startMs) => {
      this.#frameRequest = 0;
      this.#draw();
      this.#timeFrame(startMs);
    });
  }

  /** Measures up to the start of the next frame, so that the GPU's time is included. */
  #timeFrame(startMs) {
    const wasMoving = this.#isMoving;
    requestAnimationFrame((endMs) => {
      this.#lastFrameMs = endMs - startMs;
      if (!wasMoving) return;
      const change = clamp(TARGET_FRAME_MS / this.#lastFrameMs, MIN_BUDGET_CHANGE_FACTOR, MAX_BUDGET_CHANGE_FACTOR);
      this.#movingBudget = clamp(this.#movingBudget * change, MIN_BUDGET_POINTS, MAX_BUDGET_POINTS);
    });
  }

  #draw() {
    const { camera, nodes, renderer } = this;
    if (!nodes || nodes.signal.aborted) return;
    this.#updateCamera();
    const gapPixels = this.#updateLevelOfDetail();
    this.dispatchEvent(new Event("draw"));
    this.#updateUniforms(gapPixels);

    renderer.setRenderTarget(this.#unlitImage);
    renderer.render(nodes.scene, camera);
    renderer.setRenderTarget(null);
    this.#lighting.render(renderer);
    this.canvas.ariaBusy = nodes.isLoading || this.#isMoving;
  }

  #updateCamera() {
    const { camera } = this;
    camera.near = NEAR_PLANE_FACTOR * this.distance;
    camera.far = FAR_PLANE_FACTOR * this.distance;
    camera.updateProjectionMatrix();
    camera.updateMatrixWorld();
  }

  /** Shows the nodes that the budget allows, and returns the widest gap in pixels that the loaded ones leave. */
  #updateLevelOfDetail() {
    const stillBudget = Math.min(this.#movingBudget * STILL_BUDGET_FACTOR, MAX_BUDGET_POINTS);
    const budget = this.#isMoving ? this.#movingBudget : stillBudget;
    const { chosen, remainingGap } = chooseNodes(this.view.roots, this.camera, this.size.y, budget);
    this.nodes.show(chosen.map(({ node }) => node));
    const firstMissing = chosen.find(({ node }) => !this.nodes.has(node));
    return firstMissing?.gap ?? remainingGap;
  }

  #updateUniforms(gapPixels) {
    const focalPixels = focalLength(this.camera, this.size.y);
    const points = this.material.uniforms;
    points.gapPixels.value = Math.min(gapPixels, MAX_GAP_PIXELS);
    points.spacingPixels.value = this.view.spacing * focalPixels;
    points.sizeFactor.value = this.pointSizeFactor * this.renderer.getPixelRatio();
    points.colourBy.value = this.palette.mode.colourBy;
    points.hideBy.value = this.palette.mode.hideBy;

    const lighting = this.#lighting.material.uniforms;
    lighting.pixelSize.value.set(1 / this.size.x, 1 / this.size.y);
    lighting.focalPixels.value = focalPixels;
  }
}
