// Between places on the canvas, in CSS pixels, and places in the cloud.

import { Plane, Raycaster, Vector2, Vector3 } from "../vendor/three.js";
import { FACT_BYTES } from "./view_file.js";

const REACH = 6; // pixels

export function pixelOf(event, canvas) {
  const { left, top } = canvas.getBoundingClientRect();
  return new Vector2(event.clientX - left, event.clientY - top);
}

export const centreOf = (stage) => stage.size.clone().divideScalar(2);

/** Null behind the camera. */
export function toPixel(stage, place) {
  const { x, y, z } = place.clone().project(stage.camera);
  return Math.abs(z) < 1 ? new Vector2(1 + x, 1 - y).multiply(centreOf(stage)) : null;
}

function rayThrough({ camera, size }, pixel) {
  const caster = new Raycaster();
  caster.setFromCamera(new Vector2((2 * pixel.x) / size.x - 1, 1 - (2 * pixel.y) / size.y), camera);
  return caster.ray;
}

/** Where the pixel meets the level plane at `height`, or null. */
export function onLevel(stage, pixel, height) {
  return rayThrough(stage, pixel).intersectPlane(new Plane(new Vector3(0, 0, 1), -height), new Vector3());
}

/** The drawn point that is seen at a pixel, as { place, distance, facts }, or null. */
export function pick(stage, pixel) {
  const ray = rayThrough(stage, pixel);
  const { step, spacing } = stage.cloud.view;
  const slope = (REACH * stage.metresPerPixel) / stage.distance;
  const { x: dx, y: dy, z: dz } = ray.direction;
  let best = null;
  let leastCost = Infinity;
  for (const [
    node,
    {
      userData: { xyz, facts },
    },
  ] of stage.cloud.shown) {
    const farthest = node.box.distanceToPoint(ray.origin) + node.box.min.distanceTo(node.box.max);
    if (!ray.intersectsBox(node.box.clone().expandByScalar(Math.max(slope * farthest, spacing)))) continue;
    const corner = node.corner.clone().sub(ray.origin);
    for (let point = 0; point < node.count; point++) {
      const x = corner.x + step * xyz[3 * point];
      const y = corner.y + step * xyz[3 * point + 1];
      const z = corner.z + step * xyz[3 * point + 2];
      const distance = x * dx + y * dy + z * dz;
      const aside = Math.sqrt(Math.max(x * x + y * y + z * z - distance * distance, 0));
      if (distance < stage.camera.near || aside > Math.max(slope * distance, spacing)) continue;
      const cost = distance + 10 * aside; // a point under the pointer beats a slightly nearer one beside it
      if (cost >= leastCost || !stage.palette.shows(facts, point)) continue;
      leastCost = cost;
      const place = new Vector3(x, y, z).add(ray.origin);
      best = { place, distance, facts: facts.slice(FACT_BYTES * point, FACT_BYTES * (point + 1)) };
    }
  }
  return best;
}
