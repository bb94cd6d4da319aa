/** @file The keyboard controls that the 3D view, the cross-section's ends and the profile share. */

// As [right, down].
const ARROW_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

// Factors of the viewing distance. On many keyboards, "=" and "_" share a key with "+" and "-".
const ZOOM_IN = 0.8;
const ZOOM_OUT = 1.25;
const ZOOM_FACTORS = { "+": ZOOM_IN, "=": ZOOM_IN, "-": ZOOM_OUT, _: ZOOM_OUT };

/**
 * Handles keys while `target` has the focus.
 *
 * `actions` may have `arrow(right, down, withShift)`, `zoom(distanceFactor)`, and functions named after keys: `Home()`.
 */
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { key } = event;
    if (key in ARROW_DIRECTIONS && actions.arrow) {
      const [right, down] = ARROW_DIRECTIONS[key];
      actions.arrow(right, down, event.shiftKey);
    } else if (key in ZOOM_FACTORS && actions.zoom) {
      actions.zoom(ZOOM_FACTORS[key]);
    } else if (key in actions) {
      actions[key]();
    } else {
      return;
    }
    event.preventDefault();
  });
}
