// The cross-section tool: a line in the 3D view, and the profile along it.

import { byId, pause, pointCount, setText } from "../dom.js";
import { Plane, Vector2, Vector3 } from "../vendor/three.js";
import { onKeys } from "./keys.js";
import { centreOf, onLevel, pick, pixelOf, toPixel } from "./picking.js";
import { Profile } from "./profile.js";
import { Strip } from "./strip.js";

const KEY_PIXELS = 12;
const SHORTEST = 0.1; // metres
const QUIET_MS = 120; // before a line that has been moved is read

export class Section {
  #ends = null;
  #width = byId("width").valueAsNumber;
  #handles = [...byId("line").querySelectorAll("button")];
  #reading = new AbortController();

  constructor(stage, controls) {
    Object.assign(this, { stage, controls, profile: new Profile(byId("profile"), stage.palette) });
    stage.addEventListener("draw", () => this.#drawLine());
    byId("cut").onclick = () => this.setOpen(!this.#ends);
    byId("draw").onclick = () => this.#arm(controls.enabled);
    byId("width").oninput = ({ target }) => {
      if (!target.validity.valid) return;
      this.#width = target.valueAsNumber;
      this.#set(this.#ends);
    };
    byId("viewer").addEventListener("keydown", ({ key }) => key === "Escape" && this.#arm(false));
    stage.canvas.addEventListener("pointerdown", (event) => controls.enabled || this.#drawNew(event));
    this.#handles.forEach((handle, end) => {
      handle.onpointerdown = (event) => this.#drag(event, (place) => this.#set(this.#ends.with(end, place)));
      onKeys(handle, { arrow: (right, down, isWhole) => this.#nudge(end, new Vector2(right, down), isWhole) });
    });
  }

  /** Opens with a line across the view, so that there is a profile before any pointer has drawn one. */
  setOpen(isOpen) {
    byId("cut").ariaExpanded = isOpen;
    byId("section").hidden = byId("line").hidden = !isOpen;
    this.#arm(false);
    this.#reading.abort();
    this.#ends = null;
    const { stage } = this;
    stage.resize();
    if (!isOpen) return;
    const { min, max } = stage.cloud.view.bulk;
    const reach = Math.max(Math.min(0.2 * stage.size.x * stage.metresPerPixel, min.distanceTo(max) / 3), SHORTEST);
    const right = new Vector3().setFromMatrixColumn(stage.camera.matrixWorld, 0).setZ(0).setLength(reach);
    const ends = [-1, 1].map((side) => stage.target.clone().addScaledVector(right, side));
    const onPoints = ends.map((end) => pick(stage, toPixel(stage, end))?.place ?? end);
    this.profile.begin(2 * reach);
    this.#set(new Strip(...onPoints).length > reach ? onPoints : ends);
  }

  #arm(isArmed) {
    this.controls.enabled = !isArmed;
    byId("draw").ariaPressed = isArmed;
    this.stage.canvas.classList.toggle("drawing", isArmed);
  }

  #placeAt(event) {
    const pixel = pixelOf(event, this.stage.canvas);
    return pick(this.stage, pixel)?.place ?? onLevel(this.stage, pixel, this.stage.target.z);
  }

  #drawNew(event) {
    const start = this.#placeAt(event);
    if (start) this.#drag(event, (place) => this.#set([start, place]));
  }

  #drag({ target, pointerId }, onPlace) {
    target.setPointerCapture(pointerId);
    target.onpointermove = (event) => {
      const place = this.#placeAt(event);
      if (place) onPlace(place);
    };
    target.onlostpointercapture = () => {
      target.onpointermove = target.onlostpointercapture = null;
      this.#arm(false);
    };
  }

  #nudge(end, arrow, isWhole) {
    const { stage } = this;
    const moved = onLevel(stage, centreOf(stage).addScaledVector(arrow, KEY_PIXELS), stage.target.z)?.sub(stage.target);
    if (moved)
      this.#set(this.#ends.map((place, which) => (isWhole || which === end ? place.clone().add(moved) : place)));
  }

  #set(ends) {
    const strip = new Strip(...ends, this.#width);
    if (strip.length < SHORTEST) return;
    [this.#ends, this.strip] = [ends, strip];
    this.stage.move();
    this.#reading.abort();
    const { signal } = (this.#reading = new AbortController());
    this.#read(strip, signal).catch((error) => signal.aborted || setText(byId("section-facts"), error.message));
  }

  async #read(strip, signal) {
    const say = (text) => setText(byId("section-facts"), text);
    say("Reading…");
    await pause(QUIET_MS);
    signal.throwIfAborted();
    let points = 0;
    this.profile.begin(strip.length);
    const onParts = (parts, kept) => {
      points = kept;
      this.profile.show(parts);
    };
    const isWhole = await strip.collect(this.stage.cloud, onParts, signal);
    const detail = isWhole ? "full detail" : "thinned: shorten or narrow it to see every point";
    say(`${strip.length.toFixed(1)} m long · ${pointCount(points)} · true scale · ${detail}`);
  }

  #drawLine() {
    const { along, across } = this.stage.material.uniforms;
    if (!this.#ends) return [along, across].forEach(({ value }) => value.set(0, 0, 0, 0));
    const middle = this.#ends[0].clone().lerp(this.#ends[1], 0.5);
    const setPlane = (uniform, axis, extent) => {
      const plane = new Plane().setFromNormalAndCoplanarPoint(new Vector3(...axis, 0), middle);
      plane.applyMatrix4(this.stage.camera.matrixWorldInverse);
      uniform.value.set(...plane.normal, plane.constant).divideScalar(extent / 2);
    };
    setPlane(along, this.strip.along, this.strip.length);
    setPlane(across, this.strip.across, this.strip.width);

    const pixels = this.#ends.map((place) => toPixel(this.stage, place));
    const line = byId("line").querySelector("line");
    line.style.visibility = pixels.includes(null) ? "hidden" : "";
    pixels.forEach((pixel, end) => {
      this.#handles[end].hidden = !pixel;
      if (!pixel) return;
      this.#handles[end].style.translate = `${pixel.x}px ${pixel.y}px`;
      line.setAttribute(`x${end + 1}`, pixel.x);
      line.setAttribute(`y${end + 1}`, pixel.y);
    });
  }
}
