/** @file The cross-section tool: a line in the 3D view, and the profile along it. */

import { byId, setText } from "../dom.js";
import { formatPoints } from "../format.js";
import { sleep } from "../sleep.js";
import { Plane, Vector2, Vector3 } from "../vendor/three.js";
import { onKeys } from "./keyboard.js";
import { centrePixel, eventPixel, pickPoint, positionAtHeight, projectToPixel } from "./picking.js";
import { Profile } from "./profile.js";
import { Strip } from "./strip.js";

const KEY_MOVE_PIXELS = 12;
const MIN_LENGTH_METRES = 0.1;
const READ_DELAY_MS = 120; // so that a line is not read while it is being dragged

// A new line is the shorter of these two.
const INITIAL_SHARE_OF_VIEW = 0.4; // of its width
const INITIAL_SHARE_OF_CLOUD = 2 / 3; // of its diagonal

/** A line from A to B that the user draws and drags, with a profile of the points near it. */
export class CrossSection {
  #ends = null; // the positions of A and B, or null while the tool is closed
  #strip = null;
  #isDrawing = false; // whether dragging draws a new line, instead of turning the camera
  #widthMetres = byId("section-width").valueAsNumber;
  #handles = [...byId("section-line").querySelectorAll("button")]; // of A and B
  #readController = new AbortController();

  /** `controls` are the camera's, which are disabled while a line is being drawn. */
  constructor(viewport, controls) {
    this.viewport = viewport;
    this.controls = controls;
    this.profile = new Profile(byId("profile"), viewport.palette);

    viewport.addEventListener("draw", () => {
      this.#highlightStrip();
      this.#drawLine();
    });
    viewport.canvas.addEventListener("pointerdown", (event) => {
      if (this.#isDrawing) this.#startLine(event);
    });
    byId("viewer").addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.#setDrawing(false);
    });
    byId("cut").onclick = () => (this.#ends ? this.close() : this.open());
    byId("draw-line").onclick = () => this.#setDrawing(!this.#isDrawing);
    byId("section-width").oninput = ({ target }) => {
      if (!target.validity.valid) return;
      this.#widthMetres = target.valueAsNumber;
      this.#setEnds(this.#ends);
    };
    for (const [index, handle] of this.#handles.entries()) {
      const moveEnd = (position) => this.#setEnds(this.#ends.with(index, position));
      handle.onpointerdown = (event) => this.#followPointer(event, moveEnd);
      onKeys(handle, { arrow: (right, down, withShift) => this.#moveByKey(index, right, down, withShift) });
    }
  }

  /** Opens the tool with a line across the view, so that there is a profile without using a pointer. */
  open() {
    this.#reset(true);
    const { viewport } = this;
    const { bulk } = viewport.view;
    const viewWidth = viewport.size.x * viewport.metresPerPixel;
    const diagonal = bulk.min.distanceTo(bulk.max);
    const length = Math.min(INITIAL_SHARE_OF_VIEW * viewWidth, INITIAL_SHARE_OF_CLOUD * diagonal);
    const halfLength = Math.max(length / 2, MIN_LENGTH_METRES);

    const cameraRight = new Vector3().setFromMatrixColumn(viewport.camera.matrixWorld, 0);
    const offset = cameraRight.setZ(0).setLength(halfLength);
    const levelEnds = [viewport.target.clone().sub(offset), viewport.target.clone().add(offset)];

    // Put the ends on the points that are seen there, unless that makes the line much shorter.
    const surfaceEnds = levelEnds.map((end) => pickPoint(viewport, projectToPixel(viewport, end))?.position ?? end);
    const surfaceLength = new Strip(...surfaceEnds, this.#widthMetres).length;
    this.profile.reset(2 * halfLength);
    this.#setEnds(surfaceLength > halfLength ? surfaceEnds : levelEnds);
  }

  /** Hides the line and the profile, and stops reading points. */
  close() {
    this.#reset(false);
  }

  #reset(isOpen) {
    byId("cut").ariaExpanded = isOpen;
    byId("section").hidden = !isOpen;
    byId("section-line").hidden = !isOpen;
    this.#setDrawing(false);
    this.#readController.abort();
    this.#ends = null;
    this.viewport.resize(); // the profile takes its room from the 3D view
  }

  #setDrawing(isDrawing) {
    this.#isDrawing = isDrawing;
    this.controls.enabled = !isDrawing;
    byId("draw-line").ariaPressed = isDrawing;
    this.viewport.canvas.classList.toggle("drawing", isDrawing);
  }

  /** The position under the pointer: on a point if there is one, or else at the height of the camera's target. */
  #pointerPosition(event) {
    const { viewport } = this;
    const pixel = eventPixel(event, viewport.canvas);
    return pickPoint(viewport, pixel)?.position ?? positionAtHeight(viewport, pixel, viewport.target.z);
  }

  #startLine(event) {
    const start = this.#pointerPosition(event);
    if (start) this.#followPointer(event, (position) => this.#setEnds([start, position]));
  }

  /** Calls `onMove(position)` as the pointer of a pointerdown event moves, until it is released. */
  #followPointer({ target, pointerId }, onMove) {
    target.setPointerCapture(pointerId);
    target.onpointermove = (event) => {
      const position = this.#pointerPosition(event);
      if (position) onMove(position);
    };
    target.onlostpointercapture = () => {
      target.onpointermove = null;
      target.onlostpointercapture = null;
      this.#setDrawing(false);
    };
  }

  /** Moves one end, or both, horizontally in the direction of an arrow key. */
  #moveByKey(endIndex, right, down, movesBoth) {
    const { viewport } = this;
    const pixel = centrePixel(viewport).addScaledVector(new Vector2(right, down), KEY_MOVE_PIXELS);
    const position = positionAtHeight(viewport, pixel, viewport.target.z);
    if (!position) return;
    const offset = position.sub(viewport.target);
    const ends = this.#ends.map((end, index) => (movesBoth || index === endIndex ? end.clone().add(offset) : end));
    this.#setEnds(ends);
  }

  /** Moves the line and reads its profile again. A line that is too short is ignored. */
  #setEnds(ends) {
    const strip = new Strip(...ends, this.#widthMetres);
    if (strip.length < MIN_LENGTH_METRES) return;
    this.#ends = ends;
    this.#strip = strip;
    this.viewport.redrawMoving();

    this.#readController.abort();
    this.#readController = new AbortController();
    const { signal } = this.#readController;
    this.#readProfile(strip, signal).catch((error) => {
      if (!signal.aborted) showStatus(error.message);
    });
  }

  async #readProfile(strip, signal) {
    showStatus("Reading…");
    await sleep(READ_DELAY_MS);
    signal.throwIfAborted();
    this.profile.reset(strip.length);
    const showChunks = (chunks) => this.profile.show(chunks);
    const { pointCount, isComplete } = await strip.readPoints(this.viewport.nodes, showChunks, signal);
    const detail = isComplete ? "full detail" : "thinned: shorten or narrow it to see every point";
    showStatus(`${strip.length.toFixed(1)} m long · ${formatPoints(pointCount)} · true scale · ${detail}`);
  }

  /** Tells the point shader where the strip is, so that it lightens the points inside. */
  #highlightStrip() {
    const { camera, material } = this.viewport;
    const { alongStrip, acrossStrip } = material.uniforms;
    if (!this.#ends) {
      alongStrip.value.set(0, 0, 0, 0);
      acrossStrip.value.set(0, 0, 0, 0);
      return;
    }
    const [start, end] = this.#ends;
    const middle = start.clone().lerp(end, 0.5);

    // The plane's equation gives 0 in the middle of the strip, and -1 and 1 at its edges.
    function setPlane(uniform, axis, extentMetres) {
      const normal = new Vector3(axis.x, axis.y, 0);
      const plane = new Plane().setFromNormalAndCoplanarPoint(normal, middle);
      plane.applyMatrix4(camera.matrixWorldInverse);
      uniform.value.set(...plane.normal, plane.constant).divideScalar(extentMetres / 2);
    }

    setPlane(alongStrip, this.#strip.along, this.#strip.length);
    setPlane(acrossStrip, this.#strip.across, this.#strip.width);
  }

  /** Places the dashed line and its two handles over the 3D view. */
  #drawLine() {
    if (!this.#ends) return;
    const pixels = this.#ends.map((end) => projectToPixel(this.viewport, end));
    const line = byId("section-line").querySelector("line");
    line.style.visibility = pixels.includes(null) ? "hidden" : "";
    for (const [index, pixel] of pixels.entries()) {
      const handle = this.#handles[index];
      handle.hidden = !pixel;
      if (!pixel) continue;
      handle.style.translate = `${pixel.x}px ${pixel.y}px`;
      line.setAttribute(`x${index + 1}`, pixel.x);
      line.setAttribute(`y${index + 1}`, pixel.y);
    }
  }
}

function showStatus(text) {
  setText(byId("section-facts"), text);
}
