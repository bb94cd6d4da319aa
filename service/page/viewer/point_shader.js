/** @file The first pass of a frame: round points of adaptive size, in the palette's colours. */

import { ShaderMaterial, Vector4 } from "../vendor/three.js";

const VERTEX_SHADER = `
  const float GAP_COVERAGE = 1.05; // point size over the gap that the level of detail leaves
  const float SPACING_COVERAGE = 1.9; // point size over the file's point spacing
  const float SLOW_GROWTH_FROM_PIXELS = 5.0;
  const float NO_GROWTH_FROM_PIXELS = 60.0;
  const float MIN_ROUND_DEVICE_PIXELS = 3.0; // smaller points stay square
  const float INSIDE_STRIP_WHITE_SHARE = 0.4;
  const float OUTSIDE_STRIP_BRIGHTNESS = 0.9;
  const vec4 OFF_SCREEN = vec4(2.0, 2.0, 2.0, 1.0);

  attribute vec4 pointAttributes;
  uniform sampler2D palette;
  uniform int colourBy;
  uniform int hideBy;
  uniform float gapPixels;
  uniform float spacingPixels;
  uniform float sizeFactor;
  uniform vec4 alongStrip;
  uniform vec4 acrossStrip;
  varying vec3 colour;
  varying float isRound;

  vec4 paletteEntry(int attributeIndex) {
    return texelFetch(palette, ivec2(pointAttributes[attributeIndex], 0), 0);
  }

  // In device pixels. Close up, points grow more slowly than their gaps, so that they do not become discs.
  float pointSize(float depthMetres) {
    float fullSize = max(GAP_COVERAGE * gapPixels, SPACING_COVERAGE * spacingPixels / depthMetres);
    float cappedSize = min(fullSize, NO_GROWTH_FROM_PIXELS);
    float slowedSize = SLOW_GROWTH_FROM_PIXELS * sqrt(cappedSize / SLOW_GROWTH_FROM_PIXELS);
    return max(sizeFactor * min(fullSize, slowedSize), 1.0);
  }

  void main() {
    vec4 viewPosition = modelViewMatrix * vec4(position, 1.0);
    bool isShown = paletteEntry(hideBy).a > 0.5;
    gl_Position = isShown ? projectionMatrix * viewPosition : OFF_SCREEN;
    gl_PointSize = pointSize(-viewPosition.z);
    isRound = step(MIN_ROUND_DEVICE_PIXELS, gl_PointSize);

    colour = paletteEntry(colourBy).rgb;
    bool hasStrip = alongStrip != vec4(0.0);
    if (hasStrip) {
      float along = abs(dot(alongStrip, viewPosition));
      float across = abs(dot(acrossStrip, viewPosition));
      bool isInside = max(along, across) <= 1.0;
      colour = isInside ? mix(colour, vec3(1.0), INSIDE_STRIP_WHITE_SHARE) : OUTSIDE_STRIP_BRIGHTNESS * colour;
    }
  }
`;

const FRAGMENT_SHADER = `
  varying vec3 colour;
  varying float isRound;

  void main() {
    float fromCentre = length(gl_PointCoord - 0.5); // in point sizes
    if (isRound * fromCentre > 0.5) discard;
    gl_FragColor = vec4(colour, 1.0);
  }
`;

/** The material that draws points with a Palette's texture. The viewport updates its uniforms for each frame. */
export function createPointMaterial(paletteTexture) {
  return new ShaderMaterial({
    vertexShader: VERTEX_SHADER,
    fragmentShader: FRAGMENT_SHADER,
    uniforms: {
      palette: { value: paletteTexture },
      colourBy: { value: 0 }, // an index into a point's attributes
      hideBy: { value: 0 },
      gapPixels: { value: 1 }, // between the points that the level of detail has chosen
      spacingPixels: { value: 1 }, // between the file's points, if they were a metre away
      sizeFactor: { value: 1 }, // device pixels for each CSS pixel of a point's size
      // Planes in view space that give -1 to 1 within the cross-section's strip. All zeros if there is none.
      alongStrip: { value: new Vector4() },
      acrossStrip: { value: new Vector4() },
    },
  });
}
