/** @file Which job is shown. It is kept in the URL's hash, so that a result can be bookmarked and Back works. */

const HASH_PATTERN = /^#job=([0-9a-f]+)$/;

/** The URL hash that selects a job: "#job=ID". */
export function hashOf(jobId) {
  return `#job=${jobId}`;
}

/** The selected job's id, or undefined. */
export function selectedJobId() {
  const match = HASH_PATTERN.exec(location.hash);
  return match?.[1];
}

/** Selects a job, or none if `job` is null. */
export function selectJob(job) {
  location.hash = job ? hashOf(job.id) : "";
}
