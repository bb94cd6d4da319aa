// Level of detail: which nodes a camera needs.

import { Frustum, Matrix4 } from "../vendor/three.js";

export const FINEST_GAP = 2; // CSS pixels between points, below which no finer node is wanted

/** The CSS pixels that a metre covers at a distance of one metre. */
export const focalLength = (camera, height) => height / 2 / Math.tan((camera.fov * Math.PI) / 360);

/**
 * The nodes in sight as { node, gap }, up to `budget` points. `gap` is how many pixels apart the points would lie
 * without the node, and the widest come first. The `gap` beside them is what the budget leaves unfilled.
 */
export function chooseNodes(roots, camera, height, budget) {
  const toClip = new Matrix4().multiplyMatrices(camera.projectionMatrix, camera.matrixWorldInverse);
  const frustum = new Frustum().setFromProjectionMatrix(toClip);
  const focal = focalLength(camera, height);
  const waiting = [];
  const chosen = [];

  function consider(node, gap) {
    if (gap < FINEST_GAP || !frustum.intersectsBox(node.box)) return;
    waiting.splice(waiting.findLastIndex((other) => other.gap < gap) + 1, 0, { node, gap });
  }

  for (const root of roots) consider(root, Infinity);
  while (waiting.length) {
    const next = waiting.pop();
    budget -= next.node.count;
    if (budget < 0) return { chosen, gap: next.gap };
    chosen.push(next);
    for (const child of next.node.children) {
      consider(child, (next.node.cell * focal) / Math.max(child.box.distanceToPoint(camera.position), camera.near));
    }
  }
  return { chosen, gap: FINEST_GAP };
}
