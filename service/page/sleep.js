/** @file Waiting in async functions. */

/** Resolves after this many milliseconds. */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
