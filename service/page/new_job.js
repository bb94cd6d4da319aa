/** @file Creating jobs: from chosen or dropped files, from the sample, and from a job that has no view. */

import { getJson, postJob, request } from "./api.js";
import { byId, element, onSlowClick, showError } from "./dom.js";
import { showNewestJobs } from "./job_list.js";
import { JobRow } from "./job_row.js";
import { selectJob } from "./selection.js";

// Files are uploaded one at a time, so that the first is labelled while the rest are sent.
let uploadQueue = Promise.resolve();

/** Connects the file chooser, drag and drop and the sample buttons, and lists the models. Call it once. */
export async function setUpNewJobs() {
  acceptDroppedFiles();
  byId("options").onsubmit = (event) => event.preventDefault();
  for (const button of document.querySelectorAll(".sample")) {
    onSlowClick(button, "Simulating a village…", labelSample);
  }
  byId("files").onchange = ({ target }) => {
    uploadFiles([...target.files]);
    target.value = ""; // so that the same file can be chosen again
  };
  addEventListener("beforeunload", (event) => {
    const isUploading = byId("uploads").children.length > 0;
    if (isUploading) event.preventDefault();
  });
  await listModels();
}

/** Creates and selects a job with the input and options of `job`, and with a 3D view. */
export async function labelAgain(job) {
  const form = buildForm({ ...job.options, job: job.id });
  selectJob(await postJob(form));
  await showNewestJobs();
}

async function listModels() {
  const modelSelect = byId("options").elements.model;
  for (const card of await getJson("v1/models")) {
    modelSelect.append(element("option", { value: card.name, title: card.description }, card.name));
  }
}

function acceptDroppedFiles() {
  const highlight = (isOn) => document.body.classList.toggle("dropping", isOn);
  addEventListener("dragover", (event) => {
    const hasFiles = event.dataTransfer.types.includes("Files");
    highlight(hasFiles);
    if (hasFiles) event.preventDefault(); // which allows the drop
  });
  addEventListener("dragleave", () => highlight(false));
  addEventListener("drop", (event) => {
    event.preventDefault();
    highlight(false);
    const { items, files } = event.dataTransfer;
    const folder = [...items].find((item) => item.webkitGetAsEntry()?.isDirectory);
    if (folder) {
      showError(new Error(`${folder.getAsFile().name} is a folder: open it, and drop its tiles.`));
    } else {
      uploadFiles([...files]);
    }
  });
}

async function labelSample() {
  const response = await request("sample.laz");
  const file = new File([await response.blob()], "simulated-village.laz");
  await uploadFiles([file], { ...chosenOptions(), evaluate: true, crs: null });
}

/** The job options in the page's form, with `products` separated by commas. */
function chosenOptions() {
  const fields = new FormData(byId("options"));
  const products = fields.getAll("products").join(",");
  return { ...Object.fromEntries(fields), products };
}

/** The request body for a new job. It always asks for the `view` product, which the 3D view reads. */
function buildForm({ products, ...otherOptions }, files = []) {
  const form = new FormData();
  form.set("products", products ? `${products},view` : "view");
  for (const [name, value] of Object.entries(otherOptions)) {
    if (value !== null && value !== "") form.set(name, value);
  }
  for (const file of files) {
    form.append("file", file);
  }
  return form;
}

/** Queues a job for each file, or one set for all, and selects the first that is created. Resolves after the last. */
function uploadFiles(files, options = chosenOptions()) {
  const isSet = byId("as-set").checked && files.length > 0;
  const groups = isSet ? [files] : files.map((file) => [file]);
  let isFirst = true;

  function onCreated(job) {
    if (isFirst) selectJob(job);
    isFirst = false;
    return showNewestJobs();
  }

  for (const group of groups) {
    queueUpload(group, options, onCreated);
  }
  return uploadQueue;
}

/** Queues the upload of one job or set, with a row that shows its progress and can cancel it. */
function queueUpload(files, options, onCreated) {
  const name = files.length > 1 ? `${files[0].name} and ${files.length - 1} more` : files[0].name;
  const controller = new AbortController();
  const row = new JobRow(name, () => controller.abort());
  controller.signal.onabort = () => row.item.remove();
  row.show("Waiting to upload", 0);
  byId("uploads").append(row.item);

  function showProgress(share) {
    row.show(share < 1 ? "Uploading" : "Checking", 100 * share);
  }

  async function upload() {
    try {
      const job = await postJob(buildForm(options, files), showProgress, controller.signal);
      await onCreated(job);
    } catch (error) {
      if (controller.signal.aborted) return;
      const message = error.message.startsWith(name) ? error.message : `${name}: ${error.message}`;
      showError(new Error(message));
    } finally {
      row.item.remove();
    }
  }

  uploadQueue = uploadQueue.then(upload);
}
