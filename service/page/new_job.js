// Making jobs: from files, from the sample, and from a job that has no view.

import { getJson, postJob, request } from "./api.js";
import { byId, element, showError } from "./dom.js";
import { showNewestJobs } from "./job_list.js";
import { Row } from "./job_row.js";
import { select } from "./selection.js";

let queue = Promise.resolve(); // files go up one at a time, so that the first is labelled while the rest are sent

function formOf({ products, ...fields }, files = []) {
  const form = new FormData();
  form.set("products", products ? `${products},view` : "view");
  for (const [name, value] of Object.entries(fields)) if (value !== null && value !== "") form.set(name, value);
  for (const file of files) form.append("file", file);
  return form;
}

function chosenOptions() {
  const chosen = new FormData(byId("options"));
  return { ...Object.fromEntries(chosen), products: chosen.getAll("products").join() };
}

function uploadAll(files, options = chosenOptions()) {
  let isFirst = true;
  for (const group of byId("together").checked && files.length ? [files] : files.map((file) => [file])) {
    const name = group.length > 1 ? `${group[0].name} and ${group.length - 1} more` : group[0].name;
    const named = ({ message }) => new Error(message.startsWith(name) ? message : `${name}: ${message}`);
    const cancel = new AbortController();
    const row = new Row(name, () => cancel.abort());
    const onProgress = (share) => row.show(share < 1 ? "Uploading" : "Checking", 100 * share);
    cancel.signal.onabort = () => row.item.remove();
    row.show("Waiting to upload", 0);
    byId("uploads").append(row.item);
    queue = queue
      .then(() => postJob(formOf(options, group), onProgress, cancel.signal))
      .then((job) => {
        if (isFirst) select(job);
        isFirst = false;
        return showNewestJobs();
      })
      .catch((error) => cancel.signal.aborted || showError(named(error)))
      .finally(() => row.item.remove());
  }
  return queue;
}

async function trySample() {
  const tile = await (await request("sample.laz")).blob();
  await uploadAll([new File([tile], "simulated-village.laz")], { ...chosenOptions(), evaluate: true, crs: null });
}

export async function labelAgain(job) {
  select(await postJob(formOf({ ...job.options, job: job.id })));
  await showNewestJobs();
}

/** Runs `work` on a click, and takes no second click meanwhile. */
export function onSlowClick(button, busyText, work) {
  button.onclick = async () => {
    const { textContent } = button;
    Object.assign(button, { disabled: true, textContent: busyText });
    await work().catch(showError);
    Object.assign(button, { disabled: false, textContent });
  };
}

function acceptDrops() {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  const highlight = (isOver) => document.body.classList.toggle("dropping", isOver);
  addEventListener("dragover", (event) => highlight(hasFiles(event)) && event.preventDefault());
  addEventListener("dragleave", () => highlight(false));
  addEventListener("drop", (event) => {
    event.preventDefault();
    highlight(false);
    const folder = [...event.dataTransfer.items].find((item) => item.webkitGetAsEntry()?.isDirectory);
    if (folder) showError(new Error(`${folder.getAsFile().name} is a folder: open it, and drop its tiles.`));
    else uploadAll([...event.dataTransfer.files]);
  });
}

export async function offerNewJobs() {
  acceptDrops();
  byId("options").onsubmit = (event) => event.preventDefault();
  for (const button of document.querySelectorAll(".sample")) onSlowClick(button, "Simulating a village…", trySample);
  byId("files").onchange = ({ target }) => {
    uploadAll([...target.files]);
    target.value = ""; // so that the same file can be chosen again
  };
  addEventListener("beforeunload", (event) => byId("uploads").children.length && event.preventDefault());
  const cards = await getJson("v1/models");
  const choices = cards.map((card) => element("option", { value: card.name, title: card.description }, card.name));
  byId("options").elements.model.append(...choices);
}
