// The keys that the 3D view, the section's ends and the profile have in common.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOMS = { "+": 0.8, "=": 0.8, "-": 1.25, _: 1.25 };

/** Calls `arrow(right, down, withShift)`, `zoom(factor of the distance)`, or the action that is named like the key. */
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const { key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key in ARROWS && actions.arrow) actions.arrow(...ARROWS[key], event.shiftKey);
    else if (key in ZOOMS && actions.zoom) actions.zoom(ZOOMS[key]);
    else if (key in actions) actions[key]();
    else return;
    event.preventDefault();
  });
}
