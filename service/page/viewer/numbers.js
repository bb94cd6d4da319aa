/** @file Arithmetic that several parts of the viewer share. */

/** The number from `low` to `high` that is nearest to `value`. */
export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** The largest of 1, 2 and 5 times a power of ten that is at most `limit`: a length for a scale bar or a grid. */
export function roundStep(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  const digit = [5, 2].find((candidate) => candidate * power <= limit) ?? 1;
  return digit * power;
}
