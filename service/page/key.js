// The API key, which is kept for this tab only.

import { byId } from "./dom.js";

const STORED = `tilelabel key ${location.pathname}`;
let asking = null;

export const currentKey = () => sessionStorage.getItem(STORED);

/** Resolves when the dialog closes. Requests that are refused together share one dialog. */
export function askForKey() {
  asking ??= new Promise((resolve) => {
    const input = byId("key-input");
    byId("key-note").className = currentKey() ? "bad" : "faint";
    byId("key-note").textContent = currentKey()
      ? "That key is unknown or revoked."
      : "Ask whoever runs it for one. It is kept until you close this tab.";
    input.form.onsubmit = () => sessionStorage.setItem(STORED, input.value.trim());
    byId("key-dialog").onclose = () => {
      input.value = "";
      byId("forget-key").hidden = !currentKey();
      asking = null;
      resolve();
    };
    byId("key-dialog").showModal();
  });
  return asking;
}

byId("forget-key").hidden = !currentKey();
byId("forget-key").onclick = () => {
  sessionStorage.removeItem(STORED);
  location.reload();
};
