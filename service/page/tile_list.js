// The tiles of a set, to pick from. Each is a job of its own.

import { getJson, linkOf } from "./api.js";
import { byId, element } from "./dom.js";
import { addressOf } from "./selection.js";

function entry(tile) {
  const name = element("span", { className: "name" }, tile.filename);
  const note = element("span", { className: tile.error ? "state bad" : "state faint" }, tile.error ?? "Labelled");
  return element("li", {}, element("a", { className: "row", href: addressOf(tile) }, name, note));
}

export async function showTiles(set, signal) {
  const list = byId("tiles");
  list.replaceChildren();
  list.hidden = false;
  for (let href = linkOf(set, "tiles"); href;) {
    const page = await getJson(href, signal);
    list.append(...page.jobs.map(entry));
    href = linkOf(page, "next");
  }
}
