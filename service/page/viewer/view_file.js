// Reading the `view` product by ranges. docs/reference/products.md describes the format.

import { request } from "../api.js";
import { Box3, Vector3 } from "../vendor/three.js";

const HEADER_BYTES = 24;
export const FACT_BYTES = 4;

export async function openView(href, signal) {
  async function read(offset, length, stop = signal) {
    const response = await request(href, {
      signal: stop,
      headers: { Range: `bytes=${offset}-${offset + length - 1}` },
    });
    if (response.status !== 206) throw new Error("The view needs Range requests, which a proxy seems to drop.");
    return response.arrayBuffer();
  }

  const header = await read(0, HEADER_BYTES);
  const text = new TextDecoder();
  if (text.decode(header.slice(0, 8)) !== "TLVIEW01") throw new Error("The view's format is unknown.");
  const [offset, length] = Array.from(new BigUint64Array(header, 8), Number);
  const { step, nodes, bulk, spacing } = JSON.parse(text.decode(await read(offset, length)));
  if (!nodes.length) throw new Error("No point of this file has usable coordinates.");

  const metres = (steps) => new Vector3(...steps).multiplyScalar(step);
  for (const node of nodes) {
    Object.assign(node, { corner: metres(node.low), children: [], box: new Box3(metres(node.low), metres(node.high)) });
    nodes[node.parent]?.children.push(node);
  }
  for (const node of nodes.toReversed()) nodes[node.parent]?.box.union(node.box); // so that it holds its descendants

  /** A point lies at `node.corner + step * xyz`. */
  async function readNode(node, stop) {
    const Coordinates = node.wide ? Float32Array : Uint16Array;
    const bytes = await read(node.offset, node.count * (FACT_BYTES + 3 * Coordinates.BYTES_PER_ELEMENT), stop);
    const facts = new Uint8Array(bytes, 0, FACT_BYTES * node.count);
    return { facts, xyz: new Coordinates(bytes, facts.length) };
  }

  const [low, middle, high] = bulk.map((point) => new Vector3(...point));
  const roots = nodes.filter((node) => node.parent === null);
  return { step, spacing, roots, readNode, bulk: new Box3(low, high), usualHeight: middle.z };
}
