// Saving exports. Each has a line of its own, which names its file and outlasts a visit to another store.

import { Refusal, call, piecesOf, reasonOf, storePath, token, urlOf } from './api.js';
import { byId, element } from './dom.js';
import { hollow, scan } from './scan.js';
import { size } from './words.js';

/** @import { Query, StoreInfo } from './api.js' */
/** @import { Source, Span } from './scan.js' */

/** A page sees how a download ends only if it fetches it, but cannot hold one of any size. */
const MAX_HELD_BYTES = 256 << 20;

/** The others wait, and leave the browser connections for the page. */
const MAX_RUNNING = 2;

const MAX_LINES = 20;
const XLSX_ROWS = 1_048_576;

/** @type {Set<() => Promise<void>>} In the order in which they were asked for. */
const queued = new Set();
let running = 0;

function runNextDownload() {
  const [next] = queued;
  if (!next || running >= MAX_RUNNING) return;
  queued.delete(next);
  running++;
  next().finally(() => {
    running--;
    runNextDownload();
  });
}

/**
 * @param {{store: StoreInfo, search: Query, span: Span, format: string, flatten: boolean}} wanted
 * @returns {boolean} False if there are too many already.
 */
export function startDownload({ store, search, span, format, flatten }) {
  const lines = byId('downloads');
  if (lines.children.length >= MAX_LINES) lines.querySelector('.ended')?.remove();
  if (lines.children.length >= MAX_LINES) return false;
  const name = `${store.name}.${format}`;
  const [status, button] = [element('span', {}, 'Waiting for another download…'), element('button', { type: 'button' }, 'Cancel')];
  const line = lines.appendChild(element('li', {}, element('b', {}, name), status, button));
  const stop = new AbortController();
  button.addEventListener('click', () => {
    queued.delete(run);
    stop.abort();
    line.remove();
  });

  async function run() {
    const source = { store, search, signal: stop.signal };
    const shape = { format, flatten: flatten && !format.startsWith('json'), bom: format === 'csv' };
    try {
      status.textContent = 'Preparing…';
      const isSaved = await saveExport(source, span, shape, name, (bytes) => (status.textContent = `Fetching, ${size(bytes)} so far…`));
      if (isSaved) line.remove();
      status.textContent = 'It is large, so the browser has taken it over. Its list of downloads shows how it ends.';
    } catch (error) {
      status.textContent = 'It broke off. Asking why…';
      status.textContent = `Nothing was saved: ${error instanceof Refusal ? error.message : await whyBroken(source, span, format)}`;
      line.classList.add('failed');
    }
    line.classList.add('ended');
    button.textContent = 'Dismiss';
  }

  queued.add(run);
  runNextDownload();
  return true;
}

/**
 * @param {Source} source
 * @param {Span} span
 * @param {Query} shape
 * @param {string} name
 * @param {(bytes: number) => void} report
 * @returns {Promise<boolean>} False if the browser goes on with it alone.
 */
async function saveExport({ store, search, signal }, span, shape, name, report) {
  const path = `${storePath(store.name)}/records`;
  // Without an offset, a trim meanwhile is no reason to refuse.
  const start = span.from > store.first_offset ? { offset: span.from } : null;
  const query = { ...search, ...shape, ...start, before: span.before, desc: span.down, generation: store.generation };
  const save = (/** @type {string} */ href) => element('a', { href, download: name }).click();
  const pieces = [];
  let bytes = 0;
  for await (const piece of piecesOf(await call(path, query, signal))) {
    pieces.push(piece);
    report((bytes += piece.length));
    if (bytes <= MAX_HELD_BYTES) continue;
    // The server has accepted this request, and the browser streams a link to disk. A link has no headers, so
    // here alone the token is in a URL.
    save(urlOf(path, { ...query, download: true, token: token.get() || [] }));
    return false;
  }
  const file = URL.createObjectURL(new Blob(pieces));
  save(file);
  // The browser needs the address until it has begun to save.
  setTimeout(() => URL.revokeObjectURL(file), 60_000);
  return true;
}

/**
 * An export that has begun can fail only by breaking off. A scan of the same records is told the reason.
 * @param {Source} source
 * @param {Span} span
 * @param {string} format
 */
async function whyBroken(source, span, format) {
  let rows = 1;
  try {
    await scan(hollow(source), { ...span }, span.before - span.from, () => ++rows <= XLSX_ROWS || format !== 'xlsx');
  } catch (error) {
    return reasonOf(error);
  }
  if (format === 'xlsx' && rows > XLSX_ROWS) return 'these are more rows than a sheet holds; choose CSV or Parquet';
  return 'it broke off, though its records can be read. If it does so again, the server’s log has the reason';
}
