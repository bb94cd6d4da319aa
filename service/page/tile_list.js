/** @file The list of a set's tiles. Each tile is a job of its own. */

import { getJson, linkOf } from "./api.js";
import { byId, element } from "./dom.js";
import { hashOf } from "./selection.js";

/** Lists every tile of a set, as links that select it. */
export async function showTiles(set, signal) {
  const list = byId("tiles");
  list.replaceChildren();
  list.hidden = false;
  let pageLink = linkOf(set, "tiles");
  while (pageLink) {
    const page = await getJson(pageLink, signal);
    list.append(...page.jobs.map(tileItem));
    pageLink = linkOf(page, "next");
  }
}

function tileItem(tile) {
  const name = element("span", { className: "name" }, tile.filename);
  const status = element("span", { className: tile.error ? "status error" : "status muted" }, tile.error ?? "Labelled");
  const link = element("a", { className: "row", href: hashOf(tile.id) }, name, status);
  return element("li", {}, link);
}
