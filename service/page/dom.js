// Building elements, and wording numbers. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function swatch(colour) {
  const made = element("span", { className: "swatch" });
  made.style.background = `rgb(${colour})`;
  return made;
}

/** Leaves equal text alone, since a screen reader would say it again. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function showError(error) {
  if (error.name === "AbortError") return;
  const dismiss = element("button", { onclick: () => alert.remove() }, "Dismiss");
  const alert = element("div", {}, element("p", {}, error.message), dismiss);
  byId("alerts").append(alert);
}

export const count = (number) => number.toLocaleString("en");
export const pointCount = (number) => `${count(number)} ${number === 1 ? "point" : "points"}`;
export const briefCount = (number) => number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
export const percent = (share) => (100 * share).toFixed(1);
export const moment = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** The largest of 1, 2 and 5 times a power of ten that is at most `most`. */
export function roundStep(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * ([5, 2].find((digit) => digit * power <= most) ?? 1);
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
