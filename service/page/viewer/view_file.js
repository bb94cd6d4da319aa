/** @file Reading the `view` product, an octree of points, by HTTP ranges. docs/reference/products.md has its format. */

import { request, STATUS } from "../api.js";
import { Box3, Vector3 } from "../vendor/three.js";

const SIGNATURE = "TLVIEW01";
const HEADER_BYTES = 24; // the signature, then the index's offset and length as uint64

/** The offset of each one-byte attribute among those of a point. */
export const ATTRIBUTE = {
  class: 0,
  confidence: 1, // in percent, or 0 if the point kept its input class
  reference: 2, // the class that the label was scored against
  verdict: 3, // an index into VERDICT_NAMES
};

/** The size of one point's attributes. */
export const ATTRIBUTE_BYTES = 4;

/** How many nodes a reader fetches at once. */
export const PARALLEL_READS = 4;

/** The ViewFile at `href`, with only its index read so far. Aborting `signal` cancels its reads. */
export async function openViewFile(href, signal) {
  const decoder = new TextDecoder();
  const header = await readRange(href, 0, HEADER_BYTES, signal);
  const signature = decoder.decode(header.slice(0, SIGNATURE.length));
  if (signature !== SIGNATURE) throw new Error("The view's format is unknown.");

  const [indexOffset, indexLength] = new BigUint64Array(header, SIGNATURE.length);
  const indexBytes = await readRange(href, Number(indexOffset), Number(indexLength), signal);
  const index = JSON.parse(decoder.decode(indexBytes));
  if (!index.nodes.length) throw new Error("No point of this file has usable coordinates.");
  return new ViewFile(href, index, signal);
}

/** An open view file. Positions are in metres from the file's origin. */
class ViewFile {
  #href;
  #signal;

  constructor(href, index, signal) {
    const [low, median, high] = index.bulk.map((xyz) => new Vector3(...xyz));
    this.#href = href;
    this.#signal = signal;
    this.step = index.step; // metres per unit of the stored coordinates
    this.spacing = index.spacing; // metres between points in plan
    this.bulk = new Box3(low, high); // the bounds of the points, without outliers
    this.medianHeight = median.z;
    this.roots = buildTree(index.nodes, index.step);
  }

  /** The `xyz` (N × 3) and `attributes` (N × ATTRIBUTE_BYTES) of a node. A point is at `node.corner + step * xyz`. */
  async readNode(node, signal = this.#signal) {
    const CoordinateArray = node.wide ? Float32Array : Uint16Array;
    const attributesLength = node.count * ATTRIBUTE_BYTES;
    const coordinatesLength = node.count * 3 * CoordinateArray.BYTES_PER_ELEMENT;
    const bytes = await readRange(this.#href, node.offset, attributesLength + coordinatesLength, signal);
    return {
      attributes: new Uint8Array(bytes, 0, attributesLength),
      xyz: new CoordinateArray(bytes, attributesLength),
    };
  }
}

/** Gives each node of the index a `corner`, its `children`, and a `box` that holds them too. Returns the roots. */
function buildTree(nodes, step) {
  const toMetres = (xyz) => new Vector3(...xyz).multiplyScalar(step);
  for (const node of nodes) {
    node.corner = toMetres(node.low);
    node.box = new Box3(toMetres(node.low), toMetres(node.high));
    node.children = [];
    nodes[node.parent]?.children.push(node);
  }
  // Parents come first in the index, so in reverse a box is complete before it is added to its parent's.
  for (const node of nodes.toReversed()) {
    nodes[node.parent]?.box.union(node.box);
  }
  return nodes.filter((node) => node.parent === null);
}

/** An ArrayBuffer of `length` bytes of a file, from `offset`. */
async function readRange(href, offset, length, signal) {
  const headers = { Range: `bytes=${offset}-${offset + length - 1}` };
  const response = await request(href, { signal, headers });
  if (response.status !== STATUS.partialContent) {
    throw new Error("The view needs Range requests, which a proxy seems to drop.");
  }
  return response.arrayBuffer();
}
