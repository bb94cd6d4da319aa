/** @file Numbers, times and names as the page writes them. */

/** A number with thousands separators: "1,234,567". */
export function formatNumber(number) {
  return number.toLocaleString("en");
}

/** A number to three significant digits: "1.23M". */
export function formatCompact(number) {
  return number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
}

/** A number of points: "1 point" or "1,234 points". */
export function formatPoints(count) {
  return `${formatNumber(count)} ${count === 1 ? "point" : "points"}`;
}

/** A share from 0 to 1 as a percentage, without the percent sign: "97.5". */
export function formatPercent(share) {
  return (100 * share).toFixed(1);
}

/** An ISO 8601 time in the browser's time zone: "3 Mar 2026, 14:05". */
export function formatTime(time) {
  return new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
}

/** The text with its first letter in upper case. */
export function capitalise(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
