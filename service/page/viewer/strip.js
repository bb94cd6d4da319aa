/** @file Reading the points of a cross-section, down to the octree's finest level. */

import { Vector2 } from "../vendor/three.js";
import { ATTRIBUTE_BYTES, PARALLEL_READS } from "./view_file.js";

const MAX_STRIP_POINTS = 2e6;
const MAX_READ_POINTS = 30e6; // in the nodes that overlap the strip

/** A rectangle in plan, centred on the line between two positions. Lengths are in metres. */
export class Strip {
  constructor(from, to, width) {
    this.start = new Vector2(from.x, from.y);
    const startToEnd = new Vector2(to.x, to.y).sub(this.start);
    this.length = startToEnd.length();
    this.width = width;
    this.along = startToEnd.normalize();
    this.across = new Vector2(-this.along.y, this.along.x);
  }

  /**
   * Reads the strip's points through a NodeCache, coarse nodes first, and calls `onChunks` with all that it has so far.
   *
   * A chunk holds N points: `distances` from the start (N), `heights` (N) and `attributes` (N × ATTRIBUTE_BYTES).
   * Returns { pointCount, isComplete }, where `isComplete` is false if a limit on points stopped the reading.
   */
  async readPoints(cache, onChunks, signal) {
    const { roots, step } = cache.view;
    const unread = this.#overlappingNodes(roots);
    const chunks = [];
    let pointCount = 0;
    let readCount = 0;

    const readNode = async (node) => {
      const arrays = await cache.read(node, signal);
      const chunk = this.#clip(node, arrays, step);
      chunks.push(chunk);
      pointCount += chunk.heights.length;
      readCount += node.count;
    };

    while (unread.length && pointCount < MAX_STRIP_POINTS && readCount < MAX_READ_POINTS) {
      const batch = unread.splice(0, PARALLEL_READS);
      await Promise.all(batch.map(readNode));
      signal.throwIfAborted();
      onChunks(chunks);
    }
    return { pointCount, isComplete: unread.length === 0 };
  }

  /** The nodes that may hold points of the strip, in breadth-first order. */
  #overlappingNodes(roots) {
    const overlaps = (node) => this.#overlaps(node.box);
    const nodes = roots.filter(overlaps);
    for (let index = 0; index < nodes.length; index++) {
      nodes.push(...nodes[index].children.filter(overlaps));
    }
    return nodes;
  }

  /** Whether a box overlaps the strip when it is projected on each of the strip's two axes. */
  #overlaps({ min, max }) {
    const centre = new Vector2(min.x + max.x, min.y + max.y).divideScalar(2).sub(this.start);
    const halfExtent = (axis) => (Math.abs(axis.x) * (max.x - min.x) + Math.abs(axis.y) * (max.y - min.y)) / 2;
    const offsetAcross = Math.abs(centre.dot(this.across));
    const offsetAlong = Math.abs(centre.dot(this.along) - this.length / 2);
    const overlapsAcross = offsetAcross <= this.width / 2 + halfExtent(this.across);
    const overlapsAlong = offsetAlong <= this.length / 2 + halfExtent(this.along);
    return overlapsAcross && overlapsAlong;
  }

  /** The chunk of a node's points that lie in the strip. */
  #clip(node, { xyz, attributes }, step) {
    const { along, across, length, width } = this;
    const corner = new Vector2(node.corner.x, node.corner.y).sub(this.start);
    const distances = [];
    const heights = [];
    const keptAttributes = [];
    for (let point = 0; point < node.count; point++) {
      const x = corner.x + step * xyz[3 * point];
      const y = corner.y + step * xyz[3 * point + 1];
      const distance = x * along.x + y * along.y;
      const offset = Math.abs(x * across.x + y * across.y);
      if (offset > width / 2 || distance < 0 || distance > length) continue;

      distances.push(distance);
      heights.push(node.corner.z + step * xyz[3 * point + 2]);
      for (let byte = 0; byte < ATTRIBUTE_BYTES; byte++) {
        keptAttributes.push(attributes[ATTRIBUTE_BYTES * point + byte]);
      }
    }
    return {
      distances: Float32Array.from(distances),
      heights: Float32Array.from(heights),
      attributes: Uint8Array.from(keptAttributes),
    };
  }
}
