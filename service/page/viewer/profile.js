// The profile of a cross-section: height against distance, with one scale for both.

import { count, roundStep } from "../dom.js";
import { onKeys } from "./keys.js";
import { pixelOf } from "./picking.js";
import { FACT_BYTES } from "./view_file.js";

const MARGIN = { left: 62, right: 20, top: 4, bottom: 26 }; // CSS pixels
const KEY_PIXELS = 40;

export class Profile {
  #parts = [];
  #length = 1;
  #window = null; // the metres at the plot's centre, and its pixels per metre; null to fit the points
  #frame = 0;
  #pointers = new Map(); // the pixel of each that is down

  constructor(canvas, palette) {
    Object.assign(this, { canvas, palette });
    palette.addEventListener("change", () => this.#redraw());
    new ResizeObserver(() => this.#redraw()).observe(canvas);
    canvas.ondblclick = () => this.#setWindow(null);
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, pixelOf(event, canvas));
    };
    canvas.onpointermove = (event) => this.#pointers.has(event.pointerId) && this.#drag(event);
    canvas.onlostpointercapture = (event) => this.#pointers.delete(event.pointerId);
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.#zoom(1.002 ** event.deltaY, pixelOf(event, canvas));
    };
    onKeys(canvas, {
      arrow: (right, down) => this.#pan(KEY_PIXELS * right, KEY_PIXELS * down),
      zoom: (factor) => this.#zoom(factor),
      Home: () => this.#setWindow(null),
    });
  }

  begin(length) {
    [this.#length, this.#window] = [length, null];
    this.show([]);
  }

  show(parts) {
    this.#parts = parts;
    this.#redraw();
  }

  get #plot() {
    const { clientWidth, clientHeight } = this.canvas;
    return { width: clientWidth - MARGIN.left - MARGIN.right, height: clientHeight - MARGIN.top - MARGIN.bottom };
  }

  /** Leaves out the very lowest and highest points, or one bird would shrink everything. */
  #fitted() {
    const stride = Math.ceil(this.#parts.reduce((sum, part) => sum + part.heights.length, 1) / 20_000);
    const sample = this.#parts.flatMap(({ heights }) => [...heights.filter((_, point) => point % stride === 0)]);
    const sorted = Float32Array.from(sample).sort();
    const [low, high] = [0.002, 0.998].map((share) => sorted[Math.floor(share * sorted.length)] ?? 0);
    const scale = Math.min(this.#plot.width / this.#length, this.#plot.height / (1.15 * (high - low) + 0.1));
    return { distance: this.#length / 2, height: (low + high) / 2, scale };
  }

  #pan(right, down) {
    const { distance, height, scale } = this.#window ?? this.#fitted();
    this.#setWindow({ distance: distance + right / scale, height: height - down / scale, scale });
  }

  /** One pointer pans, and two pinch. */
  #drag(event) {
    const [from, to] = [this.#pointers.get(event.pointerId), pixelOf(event, this.canvas)];
    const other = [...this.#pointers.values()].find((pixel) => pixel !== from);
    if (other) this.#zoom((from.distanceTo(other) + 1) / (to.distanceTo(other) + 1), other);
    else this.#pan(from.x - to.x, from.y - to.y);
    this.#pointers.set(event.pointerId, to);
  }

  /** About a pixel of the canvas, or else the plot's centre. */
  #zoom(factor, pixel) {
    const right = pixel ? pixel.x - MARGIN.left - this.#plot.width / 2 : 0;
    const down = pixel ? pixel.y - MARGIN.top - this.#plot.height / 2 : 0;
    this.#pan(right, down);
    this.#window.scale = Math.min(Math.max(this.#window.scale / factor, 0.01), 2000);
    this.#pan(-right, -down);
  }

  #setWindow(window) {
    this.#window = window;
    this.#redraw();
  }

  #redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      if (this.#plot.width > 0) this.#draw();
    });
  }

  #draw() {
    const { canvas } = this;
    const plot = this.#plot;
    const { distance, height, scale } = this.#window ?? this.#fitted();
    const edges = { left: distance - plot.width / 2 / scale, top: height + plot.height / 2 / scale, scale };
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.putImageData(this.#dots(plot, edges), MARGIN.left * devicePixelRatio, MARGIN.top * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(MARGIN.left, MARGIN.top);
    this.#axes(context, plot, edges);
  }

  /** Millions of points are too many for the canvas's own calls. */
  #dots(plot, { left, top, scale }) {
    const { palette } = this;
    const [width, height] = [plot.width, plot.height].map((side) => Math.round(side * devicePixelRatio));
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    const colours = new Uint32Array(palette.table.map((byte, at) => (at % 4 === 3 ? 255 : byte)).buffer);
    const size = Math.round(Math.min(Math.max(0.12 * scale, 1.5), 4) * devicePixelRatio);
    const perMetre = scale * devicePixelRatio;
    for (const { distances, heights, facts } of this.#parts) {
      for (let point = 0; point < heights.length; point++) {
        const x = Math.round((distances[point] - left) * perMetre - size / 2);
        const y = Math.round((top - heights[point]) * perMetre - size / 2);
        if (x < 0 || y < 0 || x + size > width || y + size > height || !palette.shows(facts, point)) continue;
        const colour = colours[facts[FACT_BYTES * point + palette.mode.colourBy]];
        for (let row = y; row < y + size; row++)
          for (let column = x; column < x + size; column++) pixels[row * width + column] = colour;
      }
    }
    return image;
  }

  #axes(context, { width, height }, { left, top, scale }) {
    const style = getComputedStyle(this.canvas);
    const [ink, rule] = ["--faint", "--rule"].map((name) => style.getPropertyValue(name));
    Object.assign(context, {
      font: `11px ${style.fontFamily}`,
      textBaseline: "middle",
      globalCompositeOperation: "destination-over",
    });
    const write = (text, x, y, textAlign) => Object.assign(context, { fillStyle: ink, textAlign }).fillText(text, x, y);
    const rectangle = (...sides) => Object.assign(context, { fillStyle: rule }).fillRect(...sides);
    const ticks = (from, to, step) =>
      Array.from(
        { length: Math.floor(to / step) - Math.ceil(from / step) + 1 },
        (_, n) => (Math.ceil(from / step) + n) * step + 0,
      );
    for (const distance of ticks(left - 1e-6, left + width / scale, roundStep(130 / scale))) {
      const x = Math.round((distance - left) * scale);
      rectangle(x, 0, 1, height + 4);
      write(`${count(distance)} m`, x, height + 14, "center");
    }
    for (const level of ticks(top - height / scale, top - 4 / scale, roundStep(60 / scale))) {
      const y = Math.round((top - level) * scale);
      rectangle(-4, y, width + 4, 1);
      write(`${count(level)} m`, -9, y, "right");
    }
    context.font = `600 12px ${style.fontFamily}`;
    write("A", 6 - left * scale, 9, "left");
    write("B", (this.#length - left) * scale - 6, 9, "right");
  }
}
