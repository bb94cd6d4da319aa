/** @file The second pass of a frame: eye-dome lighting, which shows shape from depths alone, without normals. */

import { ShaderMaterial, Vector2 } from "../vendor/three.js";

const VERTEX_SHADER = `
  varying vec2 texturePosition;

  void main() {
    texturePosition = uv;
    gl_Position = vec4(position.xy, 0.0, 1.0);
  }
`;

// A "rise" is how much nearer to the camera another pixel is, in pixel widths. A "slope" is a rise per pixel of offset.
const FRAGMENT_SHADER = `
  const int SAMPLES = 8;
  const float RING_STEP_RADIANS = 0.7854; // a full turn over SAMPLES

  // Outlines: a pixel is darker where its neighbours are nearer.
  const float MAX_OUTLINE_RISE = 12.0;
  const float OUTLINE_STRENGTH = 0.1;

  // Hill shading, with the light at the top left of the screen.
  const float GRADIENT_RADIUS_PIXELS = 2.5;
  const float MAX_GRADIENT_SLOPE = 2.0;
  const vec3 TOWARDS_LIGHT = vec3(-0.6, 0.6, 0.55);
  const float AMBIENT_LIGHT = 0.66;
  const float DIRECT_LIGHT = 0.48;

  // Ambient occlusion, from pairs of opposite samples on a spiral.
  const float SPIRAL_START_PIXELS = 3.0;
  const float SPIRAL_STEP_PIXELS = 1.6;
  const float SPIRAL_STEP_RADIANS = 1.2;
  const float BACKGROUND_SLOPE = -30.0; // a sample that falls away more steeply is not on this surface
  const float MIN_OPPOSITE_SLOPE = -1.5;
  const float MAX_OCCLUSION_SLOPE = 2.5;
  const float OCCLUSION_STRENGTH = 0.34;

  const float MIN_BRIGHTNESS = 0.22;

  uniform sampler2D colours;
  uniform sampler2D depths;
  uniform vec2 pixelSize;
  uniform float focalPixels;
  varying vec2 texturePosition;

  vec2 unitVector(float angle) {
    return vec2(cos(angle), sin(angle));
  }

  // The far plane is so far that this is proportional to 1 / distance. It is 0 where no point was drawn.
  float inverseDepth(vec2 offsetPixels) {
    return 1.0 - texture2D(depths, texturePosition + offsetPixels * pixelSize).r;
  }

  float rise(vec2 offsetPixels, float ownInverseDepth) {
    return focalPixels * (inverseDepth(offsetPixels) / ownInverseDepth - 1.0);
  }

  // Opposite slopes cancel on a plane, however it is tilted, and add up at the foot of a wall or a tree.
  float occlusionBetween(vec2 offsetPixels, float ownInverseDepth) {
    float slope = rise(offsetPixels, ownInverseDepth) / length(offsetPixels);
    float oppositeSlope = rise(-offsetPixels, ownInverseDepth) / length(offsetPixels);
    if (min(slope, oppositeSlope) <= BACKGROUND_SLOPE) return 0.0;
    return clamp(slope + max(oppositeSlope, MIN_OPPOSITE_SLOPE), 0.0, MAX_OCCLUSION_SLOPE);
  }

  void main() {
    float ownInverseDepth = inverseDepth(vec2(0.0));
    if (ownInverseDepth == 0.0) {
      gl_FragColor = vec4(0.0);
      return;
    }

    float outline = 0.0;
    float occlusion = 0.0;
    vec2 gradient = vec2(0.0);
    for (int index = 0; index < SAMPLES; index++) {
      vec2 direction = unitVector(RING_STEP_RADIANS * float(index));
      outline += clamp(rise(direction, ownInverseDepth), 0.0, MAX_OUTLINE_RISE) / float(SAMPLES);

      // Summed over a ring, slope times direction is the gradient times SAMPLES / 2.
      float slope = rise(GRADIENT_RADIUS_PIXELS * direction, ownInverseDepth) / GRADIENT_RADIUS_PIXELS;
      gradient += direction * clamp(slope, -MAX_GRADIENT_SLOPE, MAX_GRADIENT_SLOPE) / float(SAMPLES / 2);

      float spiralRadius = SPIRAL_START_PIXELS + SPIRAL_STEP_PIXELS * float(index);
      vec2 spiralOffset = spiralRadius * unitVector(SPIRAL_STEP_RADIANS * float(index));
      occlusion += occlusionBetween(spiralOffset, ownInverseDepth) / float(SAMPLES);
    }

    vec3 surfaceNormal = normalize(vec3(-gradient, 1.0));
    float hillShade = max(dot(surfaceNormal, normalize(TOWARDS_LIGHT)), 0.0);
    float darkening = exp(-OUTLINE_STRENGTH * outline - OCCLUSION_STRENGTH * occlusion);
    float brightness = max(darkening * (AMBIENT_LIGHT + DIRECT_LIGHT * hillShade), MIN_BRIGHTNESS);
    gl_FragColor = vec4(texture2D(colours, texturePosition).rgb * brightness, 1.0);
  }
`;

/** The material that shades the colours of a render target by its depths. */
export function createLightingMaterial(renderTarget) {
  return new ShaderMaterial({
    vertexShader: VERTEX_SHADER,
    fragmentShader: FRAGMENT_SHADER,
    uniforms: {
      colours: { value: renderTarget.texture },
      depths: { value: renderTarget.depthTexture },
      pixelSize: { value: new Vector2() }, // of a CSS pixel, in texture coordinates
      focalPixels: { value: 1 },
    },
  });
}
