// What the user has typed or chosen and not yet sent. It outlasts a reload and a visit to another page.

/** Also serves when the browser's storage is full or switched off. @type {Map<string, unknown>} */
const drafts = new Map();

/** @template T @param {string} key @param {T} otherwise @returns {T} */
export function recall(key, otherwise) {
  if (drafts.has(key)) return /** @type {T} */ (drafts.get(key));
  return inStorage((storage) => JSON.parse(storage.getItem(key) ?? "null")) ?? otherwise;
}

/** Returns false if it would not outlast a reload. @param {string} key @param {unknown} value */
export function remember(key, value) {
  drafts.set(key, value);
  // Removed first, so that a failure leaves no older draft.
  return inStorage((storage) => (storage.removeItem(key), storage.setItem(key, JSON.stringify(value)), true)) ?? false;
}

/** Drops every draft whose key starts so. @param {string} start */
export function forget(start) {
  const keys = [...drafts.keys(), ...(inStorage(Object.keys) ?? [])];
  for (const key of keys.filter((each) => each.startsWith(start))) {
    drafts.delete(key);
    inStorage((storage) => storage.removeItem(key));
  }
}

/** @template {HTMLInputElement | HTMLTextAreaElement} F @param {string} key @param {F} field */
export function kept(key, field) {
  field.value = recall(key, field.value);
  field.addEventListener("input", () => remember(key, field.value));
  return field;
}

/** @template T @param {(storage: Storage) => T} use */
function inStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}
