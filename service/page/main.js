import { showError } from "./dom.js";
import { refreshJobs } from "./job_list.js";
import { offerNewJobs } from "./new_job.js";
import { showSelected } from "./result.js";

function showAll() {
  showSelected();
  refreshJobs();
}

addEventListener("hashchange", showAll);
showAll();
offerNewJobs().catch(showError);
