/** @file Converting between pixels (CSS pixels from a canvas's top left corner) and positions in the cloud (metres). */

import { Plane, Raycaster, Vector2, Vector3 } from "../vendor/three.js";
import { ATTRIBUTE_BYTES } from "./view_file.js";

const PICK_RADIUS_PIXELS = 6;
const OFF_RAY_WEIGHT = 10; // a point under the pointer is preferred to a slightly nearer one beside it

/** The pixel of a canvas at which a pointer event happened. */
export function eventPixel(event, canvas) {
  const { left, top } = canvas.getBoundingClientRect();
  return new Vector2(event.clientX - left, event.clientY - top);
}

/** The pixel at the centre of the viewport. */
export function centrePixel(viewport) {
  return viewport.size.clone().divideScalar(2);
}

/** The pixel at which a position is drawn, or null if it is behind the camera. */
export function projectToPixel(viewport, position) {
  const { x, y, z } = position.clone().project(viewport.camera); // each from -1 to 1 within the view
  const isInFront = Math.abs(z) < 1;
  return isInFront ? new Vector2(1 + x, 1 - y).multiply(centrePixel(viewport)) : null;
}

/** The position at `height` that is seen at a pixel, or null if the pixel's ray never reaches that height. */
export function positionAtHeight(viewport, pixel, height) {
  const level = new Plane(new Vector3(0, 0, 1), -height);
  return rayThrough(viewport, pixel).intersectPlane(level, new Vector3());
}

/** The point that is drawn at a pixel, as { position, distance, attributes }, or null. Distance is from the camera. */
export function pickPoint(viewport, pixel) {
  const { camera, nodes, palette } = viewport;
  const { step, spacing } = viewport.view;
  const ray = rayThrough(viewport, pixel);
  const { origin, direction } = ray;

  // Points are searched in a cone about the ray, whose radius is never less than the point spacing.
  const coneSlope = (PICK_RADIUS_PIXELS * viewport.metresPerPixel) / viewport.distance;
  const radiusAt = (distance) => Math.max(coneSlope * distance, spacing);

  let best = null;
  let lowestCost = Infinity;
  for (const { node, xyz, attributes } of nodes.drawnNodes()) {
    const farthest = node.box.distanceToPoint(origin) + node.box.min.distanceTo(node.box.max);
    const searchBox = node.box.clone().expandByScalar(radiusAt(farthest));
    if (!ray.intersectsBox(searchBox)) continue;

    const corner = node.corner.clone().sub(origin);
    for (let point = 0; point < node.count; point++) {
      // Relative to the camera. Plain numbers, since a vector for each point would be slow.
      const x = corner.x + step * xyz[3 * point];
      const y = corner.y + step * xyz[3 * point + 1];
      const z = corner.z + step * xyz[3 * point + 2];
      const distance = x * direction.x + y * direction.y + z * direction.z;
      const offRay = Math.sqrt(Math.max(x * x + y * y + z * z - distance * distance, 0));
      if (distance < camera.near || offRay > radiusAt(distance)) continue;

      const cost = distance + OFF_RAY_WEIGHT * offRay;
      if (cost >= lowestCost || !palette.isShown(attributes, point)) continue;
      lowestCost = cost;
      best = {
        position: new Vector3(x, y, z).add(origin),
        distance,
        attributes: attributes.slice(ATTRIBUTE_BYTES * point, ATTRIBUTE_BYTES * (point + 1)),
      };
    }
  }
  return best;
}

function rayThrough({ camera, size }, pixel) {
  const clipX = (2 * pixel.x) / size.x - 1;
  const clipY = 1 - (2 * pixel.y) / size.y;
  const caster = new Raycaster();
  caster.setFromCamera(new Vector2(clipX, clipY), camera);
  return caster.ray;
}
