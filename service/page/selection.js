// Which job is shown. It lives in the address, so that a result can be bookmarked and Back works.

export const addressOf = ({ id }) => `#job=${id}`;
export const selectedId = () => /^#job=([0-9a-f]+)$/.exec(location.hash)?.[1];

export function select(job) {
  location.hash = job ? addressOf(job) : "";
}
