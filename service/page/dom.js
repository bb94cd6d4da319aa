/** @file Finding and building elements. Strings only ever become text nodes, so a file name cannot inject HTML. */

/** The page's element with this id. */
export function byId(id) {
  return document.getElementById(id);
}

/** A new element with these DOM properties. Children that are false, null or empty are left out. */
export function element(tag, properties = {}, ...children) {
  const created = document.createElement(tag);
  Object.assign(created, properties);
  created.append(...children.filter(Boolean));
  return created;
}

/** A small dot of a colour, given as [red, green, blue]. */
export function swatch(colour) {
  const dot = element("span", { className: "swatch" });
  dot.style.background = `rgb(${colour})`;
  return dot;
}

/** Sets an element's text if it differs. A screen reader would announce even unchanged text again. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Shows an error's message until the user dismisses it. A cancelled request is not shown. */
export function showError(error) {
  if (error.name === "AbortError") return;
  const message = element("p", {}, error.message);
  const dismiss = element("button", {}, "Dismiss");
  const alert = element("div", {}, message, dismiss);
  dismiss.onclick = () => alert.remove();
  byId("alerts").append(alert);
}

/** Runs the async `action` on a click. Until it ends, the button is disabled and shows `busyText`. */
export function onSlowClick(button, busyText, action) {
  button.onclick = async () => {
    const idleText = button.textContent;
    button.disabled = true;
    button.textContent = busyText;
    await action().catch(showError);
    button.disabled = false;
    button.textContent = idleText;
  };
}
