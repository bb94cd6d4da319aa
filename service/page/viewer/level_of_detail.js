/** @file Level of detail: which octree nodes a camera needs. */

import { Frustum, Matrix4 } from "../vendor/three.js";
import { focalLength } from "./camera.js";

const MIN_GAP_PIXELS = 2; // between points on screen; where they are closer, no finer node is needed

/**
 * Chooses the visible nodes that add the most detail, up to `maxPoints` in all.
 *
 * A node's gap is how many CSS pixels apart the points on screen would be without it.
 * Returns `chosen`, an array of { node, gap } with the widest gap first, and `remainingGap`, the widest left unfilled.
 */
export function chooseNodes(roots, camera, heightPixels, maxPoints) {
  const worldToClip = new Matrix4().multiplyMatrices(camera.projectionMatrix, camera.matrixWorldInverse);
  const frustum = new Frustum().setFromProjectionMatrix(worldToClip);
  const focalPixels = focalLength(camera, heightPixels);
  const candidates = []; // sorted by gap, the widest last

  function addCandidate(node, gap) {
    if (gap < MIN_GAP_PIXELS || !frustum.intersectsBox(node.box)) return;
    const index = candidates.findLastIndex((other) => other.gap < gap) + 1;
    candidates.splice(index, 0, { node, gap });
  }

  for (const root of roots) {
    addCandidate(root, Infinity);
  }
  const chosen = [];
  let totalPoints = 0;
  while (candidates.length) {
    const { node, gap } = candidates.pop();
    totalPoints += node.count;
    if (totalPoints > maxPoints) return { chosen, remainingGap: gap };
    chosen.push({ node, gap });
    for (const child of node.children) {
      const distance = Math.max(child.box.distanceToPoint(camera.position), camera.near);
      addCandidate(child, (node.cell * focalPixels) / distance);
    }
  }
  return { chosen, remainingGap: MIN_GAP_PIXELS };
}
