/** @file The octree nodes that are in memory: fetching the missing ones, and evicting the least recently drawn. */

import { STATUS } from "../api.js";
import { sleep } from "../sleep.js";
import { BufferAttribute, BufferGeometry, Points, Scene, Sphere } from "../vendor/three.js";
import { ATTRIBUTE_BYTES, PARALLEL_READS } from "./view_file.js";

const MAX_CACHED_POINTS = 8e6; // about 100 MB in the tab, and as much on the GPU
const RETRY_MS = 3000;

/** The loaded nodes of one view file, as a three.js scene. */
export class NodeCache {
  scene = new Scene();
  error = null; // of the latest fetch
  #loaded = new Map(); // from node to Points, the least recently drawn first
  #fetching = new Set();
  #wanted = [];

  /** `onChange` is called after each fetch. Aborting `signal` frees every node. */
  constructor(view, material, onChange, signal) {
    this.view = view;
    this.material = material;
    this.onChange = onChange;
    this.signal = signal;
    signal.addEventListener("abort", () => this.#evictDownTo(0));
  }

  /** Whether a node that should be drawn is still missing. */
  get isLoading() {
    return this.#wanted.some((node) => !this.has(node));
  }

  /** Yields each node that is being drawn, as { node, xyz, attributes }. */
  *drawnNodes() {
    for (const [node, points] of this.#loaded) {
      if (points.visible) yield { node, ...points.userData };
    }
  }

  /** Whether a node is in memory. */
  has(node) {
    return this.#loaded.has(node);
  }

  /** Makes these nodes visible and hides the others. Missing ones are fetched in the order given. */
  show(nodes) {
    this.#wanted = nodes;
    for (const points of this.#loaded.values()) {
      points.visible = false;
    }
    for (const node of nodes) {
      const points = this.#loaded.get(node);
      if (!points) continue;
      points.visible = true;
      // Inserting it again moves it to the end of the eviction order.
      this.#loaded.delete(node);
      this.#loaded.set(node, points);
    }
    this.#fetchMissing();
  }

  /** A node's { xyz, attributes }, from memory if possible. Reading does not add the node to the cache. */
  async read(node, signal) {
    return this.#loaded.get(node)?.userData ?? this.view.readNode(node, signal);
  }

  #fetchMissing() {
    if (this.signal.aborted) return;
    const missing = this.#wanted.filter((node) => !this.has(node) && !this.#fetching.has(node));
    const freeSlots = PARALLEL_READS - this.#fetching.size;
    for (const node of missing.slice(0, freeSlots)) {
      this.#fetch(node);
    }
  }

  async #fetch(node) {
    this.#fetching.add(node);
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
      // The job was deleted. Leaving the node in #fetching stops the retries.
      if (error.status === STATUS.notFound) return;
      await sleep(RETRY_MS);
    }
    this.#fetching.delete(node);
    this.#fetchMissing();
  }

  #add(node, arrays) {
    const geometry = new BufferGeometry();
    geometry.setAttribute("position", new BufferAttribute(arrays.xyz, 3));
    geometry.setAttribute("pointAttributes", new BufferAttribute(arrays.attributes, ATTRIBUTE_BYTES));
    geometry.boundingSphere = new Sphere(); // or three.js would compute one from every point

    const points = new Points(geometry, this.material);
    points.frustumCulled = false; // level_of_detail.js has done that
    points.userData = arrays;
    points.position.copy(node.corner);
    points.scale.setScalar(this.view.step);

    this.scene.add(points);
    this.#loaded.set(node, points);
    this.#evictDownTo(MAX_CACHED_POINTS);
  }

  #evictDownTo(maxPoints) {
    let cachedPoints = 0;
    for (const node of this.#loaded.keys()) {
      cachedPoints += node.count;
    }
    for (const [node, points] of this.#loaded) {
      if (cachedPoints <= maxPoints) return;
      cachedPoints -= node.count;
      points.removeFromParent();
      points.geometry.dispose();
      this.#loaded.delete(node);
    }
  }
}
