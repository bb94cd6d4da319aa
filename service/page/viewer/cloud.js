// The nodes of one view that are in memory: fetching the missing, and evicting those longest unseen.

import { pause } from "../dom.js";
import { BufferAttribute, BufferGeometry, Points, Scene, Sphere } from "../vendor/three.js";
import { FACT_BYTES } from "./view_file.js";

const KEPT_POINTS = 8e6; // about 100 MB here, and as much on the GPU
const PARALLEL_READS = 4;
const RETRY_MS = 3000;

export class Cloud {
  scene = new Scene();
  error = null;
  #loaded = new Map(); // from node to Points, the longest unseen first
  #reading = new Set();
  #wanted = [];

  constructor(view, material, onChange, signal) {
    Object.assign(this, { view, material, onChange, signal });
    signal.addEventListener("abort", () => this.#evict(0));
  }

  get isLoading() {
    return this.#wanted.some((node) => !this.#loaded.has(node));
  }

  /** What is being drawn, as [node, Points]. */
  get shown() {
    return [...this.#loaded].filter(([, points]) => points.visible);
  }

  has = (node) => this.#loaded.has(node);

  /** Draw these nodes and no others. Missing ones are fetched in their order. */
  show(nodes) {
    this.#wanted = nodes;
    for (const points of this.#loaded.values()) points.visible = false;
    for (const node of nodes.filter(this.has)) {
      const points = this.#loaded.get(node);
      points.visible = true;
      this.#loaded.delete(node);
      this.#loaded.set(node, points);
    }
    this.#fetchMore();
  }

  /** A node's arrays, from memory if they are there. */
  async read(node, signal) {
    return this.#loaded.get(node)?.userData ?? this.view.readNode(node, signal);
  }

  #fetchMore() {
    if (this.signal.aborted) return;
    const missing = this.#wanted.filter((node) => !this.has(node) && !this.#reading.has(node));
    for (const node of missing.slice(0, PARALLEL_READS - this.#reading.size)) this.#fetch(node);
  }

  async #fetch(node) {
    this.#reading.add(node);
    try {
      const arrays = await this.view.readNode(node);
      if (this.signal.aborted) return;
      this.#add(node, arrays);
      this.error = null;
      this.onChange();
    } catch (error) {
      if (this.signal.aborted) return;
      this.error = error;
      this.onChange();
      if (error.status === 404) return; // the job is gone, so this reader's place stays taken
      await pause(RETRY_MS);
    }
    this.#reading.delete(node);
    this.#fetchMore();
  }

  #add(node, arrays) {
    const geometry = new BufferGeometry();
    geometry.setAttribute("position", new BufferAttribute(arrays.xyz, 3));
    geometry.setAttribute("facts", new BufferAttribute(arrays.facts, FACT_BYTES));
    geometry.boundingSphere = new Sphere(); // or three.js would go through every point for one
    const points = Object.assign(new Points(geometry, this.material), { frustumCulled: false, userData: arrays });
    points.position.copy(node.corner);
    points.scale.setScalar(this.view.step);
    this.scene.add(points);
    this.#loaded.set(node, points);
    this.#evict(KEPT_POINTS);
  }

  #evict(most) {
    let held = [...this.#loaded.keys()].reduce((sum, node) => sum + node.count, 0);
    for (const [node, points] of this.#loaded) {
      if (held <= most) return;
      held -= node.count;
      points.removeFromParent().geometry.dispose();
      this.#loaded.delete(node);
    }
  }
}
