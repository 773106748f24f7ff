// What the browser keeps over a reload: in sessionStorage for one tab, or in localStorage for all.

/**
 * @template Value
 * @param {Storage} storage
 * @param {string} key
 * @param {Value} usual Stands in for what is not there.
 * @returns {Value}
 */
export function recall(storage, key, usual) {
  try {
    return { ...usual, ...JSON.parse(storage.getItem(`eywa-${key}`) ?? "{}") };
  } catch {
    return usual;
  }
}

/**
 * @param {Storage} storage
 * @param {string} key
 * @param {object} value
 */
export function remember(storage, key, value) {
  try {
    storage.setItem(`eywa-${key}`, JSON.stringify(value));
  } catch {
    // The storage is full. The page works without it.
  }
}
