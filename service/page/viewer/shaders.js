// Round points of adaptive size, and eye-dome lighting.

import { ShaderMaterial, Vector2, Vector4 } from "../vendor/three.js";

const uniforms = (values) => Object.fromEntries(Object.entries(values).map(([name, value]) => [name, { value }]));

export const pointMaterial = (palette) =>
  new ShaderMaterial({
    uniforms: uniforms({
      palette,
      colourBy: 0,
      hideBy: 0,
      gap: 1, // pixels between points that the level of detail leaves
      spacing: 1, // pixels between the file's points, if they were a metre away
      zoom: 1, // device pixels for each of those
      along: new Vector4(), // planes in view space that give -1 to 1 within the section's strip, or zeros
      across: new Vector4(),
    }),
    vertexShader: `
      attribute vec4 facts;
      uniform sampler2D palette;
      uniform int colourBy, hideBy;
      uniform float gap, spacing, zoom;
      uniform vec4 along, across;
      varying vec3 colour;
      varying float isRound;

      void main() {
        vec4 seen = modelViewMatrix * vec4(position, 1.0);
        bool isShown = texelFetch(palette, ivec2(facts[hideBy], 0), 0).a > 0.5;
        gl_Position = isShown ? projectionMatrix * seen : vec4(2.0, 2.0, 2.0, 1.0);

        // Close up, points grow more slowly than their gaps, so that they stay points.
        float size = max(1.05 * gap, 1.9 * spacing / -seen.z);
        gl_PointSize = max(zoom * min(size, 5.0 * sqrt(min(size, 60.0) / 5.0)), 1.0);
        isRound = step(3.0, gl_PointSize);

        colour = texelFetch(palette, ivec2(facts[colourBy], 0), 0).rgb;
        bool isInStrip = max(abs(dot(along, seen)), abs(dot(across, seen))) <= 1.0;
        if (along != vec4(0.0)) colour = isInStrip ? mix(colour, vec3(1.0), 0.4) : 0.9 * colour;
      }`,
    fragmentShader: `
      varying vec3 colour;
      varying float isRound;

      void main() {
        if (isRound * length(gl_PointCoord - 0.5) > 0.5) discard;
        gl_FragColor = vec4(colour, 1.0);
      }`,
  });

/** Darkens each pixel by how far it lies behind its neighbours, which shows shape without normals. */
export const lightingMaterial = (target) =>
  new ShaderMaterial({
    uniforms: uniforms({ colours: target.texture, depths: target.depthTexture, pixel: new Vector2(), focal: 1 }),
    vertexShader: `
      varying vec2 place;

      void main() {
        place = uv;
        gl_Position = vec4(position.xy, 0.0, 1.0);
      }`,
    fragmentShader: `
      uniform sampler2D colours, depths;
      uniform vec2 pixel;
      uniform float focal;
      varying vec2 place;

      // The far plane is so far that this is in proportion to 1 / distance, and 0 for the sky.
      float nearness(vec2 offset) {
        return 1.0 - texture2D(depths, place + offset * pixel).r;
      }

      // How much nearer the pixel at an offset is, in widths of a pixel.
      float rise(vec2 offset, float own) {
        return focal * (nearness(offset) / own - 1.0);
      }

      void main() {
        float own = nearness(vec2(0.0));
        if (own == 0.0) {
          gl_FragColor = vec4(0.0);
          return;
        }
        float outline = 0.0, hollow = 0.0;
        vec2 tilt = vec2(0.0);
        for (int turn = 0; turn < 8; turn++) {
          vec2 way = vec2(cos(0.7854 * float(turn)), sin(0.7854 * float(turn)));
          outline += clamp(rise(way, own), 0.0, 12.0) / 8.0;
          tilt += way * clamp(rise(2.5 * way, own) / 2.5, -2.0, 2.0) / 4.0;

          // Opposite sides cancel on a plane, however it slopes, and add up at the foot of a wall or a tree.
          vec2 far = (3.0 + 1.6 * float(turn)) * vec2(cos(1.2 * float(turn)), sin(1.2 * float(turn)));
          float one = rise(far, own) / length(far), other = rise(-far, own) / length(far);
          if (min(one, other) > -30.0) hollow += clamp(one + max(other, -1.5), 0.0, 2.5) / 8.0;
        }
        float sun = max(dot(normalize(vec3(-tilt, 1.0)), normalize(vec3(-0.6, 0.6, 0.55))), 0.0);
        float light = exp(-0.1 * outline - 0.34 * hollow) * (0.66 + 0.48 * sun);
        gl_FragColor = vec4(texture2D(colours, place).rgb * max(light, 0.22), 1.0);
      }`,
  });
