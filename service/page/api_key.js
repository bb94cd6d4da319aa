/** @file The API key, which is kept for this tab only, and the dialog that asks for it. */

import { byId } from "./dom.js";

const STORAGE_NAME = `tilelabel key ${location.pathname}`;

let dialogClosed = null; // a promise, while the dialog is open

/** The key that was entered in this tab, or null. */
export function currentKey() {
  return sessionStorage.getItem(STORAGE_NAME);
}

/** Opens the key dialog, and resolves when it closes. Requests that are refused together share one dialog. */
export function askForKey() {
  dialogClosed ??= new Promise(openDialog);
  return dialogClosed;
}

function openDialog(onClose) {
  const dialog = byId("key-dialog");
  const input = byId("key-input");
  const note = byId("key-note");
  if (currentKey()) {
    note.className = "error";
    note.textContent = "That key is unknown or revoked.";
  } else {
    note.className = "muted";
    note.textContent = "Ask whoever runs it for one. It is kept until you close this tab.";
  }
  input.form.onsubmit = () => sessionStorage.setItem(STORAGE_NAME, input.value.trim());
  dialog.onclose = () => {
    input.value = "";
    updateForgetButton();
    dialogClosed = null;
    onClose();
  };
  dialog.showModal();
}

function updateForgetButton() {
  byId("forget-key").hidden = !currentKey();
}

/** Connects the "Forget key" button. Call it once. */
export function setUpForgetButton() {
  updateForgetButton();
  byId("forget-key").onclick = () => {
    sessionStorage.removeItem(STORAGE_NAME);
    location.reload();
  };
}
