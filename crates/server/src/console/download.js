// Saving an export.

/** Past these, an export might not fit in what a browser lets a page hold. */
const MAX_FETCHED = { records: 1_000_000, storedBytes: 32 << 20 };

/**
 * Saves a range of the store, or else all of it, in the chosen format.
 * @param {StoreInfo} store
 * @param {{offset: number, limit: number} | null} range
 */
async function download(store, range) {
  const format = field('format').value;
  const path = `/v1/stores/${store.name}/records`;
  const flatten = ['csv', 'xlsx', 'parquet'].includes(format) && field('flatten').checked;
  const query = { format, flatten, bom: format === 'csv', generation: store.generation, ...range };
  const save = (/** @type {string} */ href) => element('a', { href, download: `${store.name}.${format}` }).click();

  if (!range && (store.count - store.first_offset > MAX_FETCHED.records || store.stored_bytes > MAX_FETCHED.storedBytes)) {
    // The browser streams a link to disk. A link has no headers, so here alone the token is in a URL.
    save(address(path, { ...query, download: true, ...(token.get() ? { token: token.get() } : {}) }));
    return;
  }
  const file = URL.createObjectURL(await (await call(path, query, null)).blob());
  save(file);
  // The browser needs the address until it has begun to save.
  setTimeout(() => URL.revokeObjectURL(file), 60_000);
}

