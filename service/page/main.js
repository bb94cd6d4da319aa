/** @file The page's entry point: connects the controls, and shows the job list and the selected job. */

import { setUpForgetButton } from "./api_key.js";
import { showError } from "./dom.js";
import { refreshJobs, setUpJobList } from "./job_list.js";
import { setUpNewJobs } from "./new_job.js";
import { showSelectedJob } from "./result.js";

function showJobs() {
  showSelectedJob();
  refreshJobs();
}

setUpForgetButton();
setUpJobList();
addEventListener("hashchange", showJobs);
showJobs();
setUpNewJobs().catch(showError);
