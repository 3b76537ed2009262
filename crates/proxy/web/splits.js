// What load and calls can be split by, as the API names it.

const BUILT_IN = ["statement", "application", "database", "user", "upstream"];

/**
 * The kept tags, with `route` first since it says most.
 * @param {Status} status
 */
export function tagSplits({ tags }) {
  const preferred = tags.toSorted((a, b) => Number(b === "route") - Number(a === "route"));
  return preferred.map((tag) => (BUILT_IN.includes(tag) ? `tag:${tag}` : tag));
}

/** @param {Status} status */
export function loadSplits(status) {
  return BUILT_IN.toSpliced(1, 0, ...tagSplits(status));
}
