// The points within a strip of the plan, read down to the finest level.

import { Vector2 } from "../vendor/three.js";
import { FACT_BYTES } from "./view_file.js";

const MOST_KEPT = 2e6;
const MOST_READ = 30e6;
const PARALLEL_READS = 4;

export class Strip {
  constructor(from, to, width) {
    this.start = new Vector2(from.x, from.y);
    this.along = new Vector2(to.x, to.y).sub(this.start);
    this.length = this.along.length();
    this.along.normalize();
    this.across = new Vector2(-this.along.y, this.along.x);
    this.width = width;
  }

  #meets({ min, max }) {
    const centre = new Vector2(min.x + max.x, min.y + max.y).divideScalar(2).sub(this.start);
    const reach = (axis) => (Math.abs(axis.x) * (max.x - min.x) + Math.abs(axis.y) * (max.y - min.y)) / 2;
    return (
      Math.abs(centre.dot(this.across)) <= this.width / 2 + reach(this.across) &&
      Math.abs(centre.dot(this.along) - this.length / 2) <= this.length / 2 + reach(this.along)
    );
  }

  /** A node's points in the strip: metres from its start, heights, and facts. */
  #cut(node, { xyz, facts }, step) {
    const { along, across, length, width } = this;
    const corner = new Vector2(node.corner.x, node.corner.y).sub(this.start);
    const part = { distances: [], heights: [], facts: [] };
    for (let point = 0; point < node.count; point++) {
      const x = corner.x + step * xyz[3 * point];
      const y = corner.y + step * xyz[3 * point + 1];
      const distance = x * along.x + y * along.y;
      if (Math.abs(x * across.x + y * across.y) > width / 2 || distance < 0 || distance > length) continue;
      part.distances.push(distance);
      part.heights.push(node.corner.z + step * xyz[3 * point + 2]);
      for (let byte = 0; byte < FACT_BYTES; byte++) part.facts.push(facts[FACT_BYTES * point + byte]);
    }
    return {
      distances: Float32Array.from(part.distances),
      heights: Float32Array.from(part.heights),
      facts: Uint8Array.from(part.facts),
    };
  }

  /** Reads coarse nodes first, and tells `onParts` of all the parts so far. Returns false if a limit ended it early. */
  async collect(cloud, onParts, signal) {
    const nodes = cloud.view.roots.filter((node) => this.#meets(node.box));
    for (const node of nodes) nodes.push(...node.children.filter((child) => this.#meets(child.box))); // which grows
    const parts = [];
    let [kept, read] = [0, 0];
    while (nodes.length && kept < MOST_KEPT && read < MOST_READ) {
      const reads = nodes.splice(0, PARALLEL_READS).map(async (node) => {
        const part = this.#cut(node, await cloud.read(node, signal), cloud.view.step);
        parts.push(part);
        kept += part.heights.length;
        read += node.count;
      });
      await Promise.all(reads);
      signal.throwIfAborted();
      onParts(parts, kept);
    }
    return !nodes.length;
  }
}
