// Calls to the server.

/**
 * @typedef {object} StoreInfo
 * @property {string} name
 * @property {number} generation
 * @property {number} count
 * @property {number} first_offset
 * @property {number} buffered
 * @property {number} objects
 * @property {number} stored_bytes
 * @property {number} pushed_at
 * @property {boolean} closed
 */

/** @typedef {Record<string, string | number | boolean>} Query */

/** The routes lie under the page's own path, whether or not that ends in a slash. */
const HOME = location.origin + location.pathname.replace(/\/+$/, '');

/** How long a call may take that reads no records. */
const PATIENCE_MS = 10_000;

/** The token lasts as long as the tab, and is for the server at this path alone. */
const token = {
  get: () => sessionStorage.getItem(HOME) ?? '',
  set: (/** @type {string} */ text) => sessionStorage.setItem(HOME, text),
};

/** The server's own answer that it will not do something. Any other error means that none came. */
class Refusal extends Error {
  /** @param {{type: string, message: string}} problem */
  constructor(problem) {
    super(problem.message);
    this.type = problem.type;
  }
}

/**
 * @param {unknown} error
 * @param {string} type
 */
const isRefusal = (error, type) => error instanceof Refusal && error.type === type;

/**
 * @param {string} path
 * @param {Query} query
 */
function address(path, query) {
  const url = new URL(HOME + path);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, String(value));
  return url.href;
}

/**
 * @param {string} path
 * @param {Query} query
 * @param {AbortSignal | null} signal
 */
function send(path, query, signal) {
  const headers = new Headers(token.get() ? { Authorization: `Bearer ${token.get()}` } : {});
  return fetch(address(path, query), { headers, signal, cache: 'no-store' });
}

/**
 * Like `send`, but a refusal is thrown.
 * @param {string} path
 * @param {Query} query
 * @param {AbortSignal | null} signal
 */
async function call(path, query, signal) {
  const response = await send(path, query, signal);
  if (response.ok) return response;
  throw new Refusal((await response.json()).error);
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
async function getJson(path, query = {}) {
  return (await call(path, query, AbortSignal.timeout(PATIENCE_MS))).json();
}

/** @returns {Promise<string>} Why records are not reaching the bucket, or nothing. */
async function uploadFailure() {
  const health = await (await send('/healthz', {}, AbortSignal.timeout(PATIENCE_MS))).json();
  return health.status === 'ok' ? '' : health.reason ?? 'the server gives no reason';
}

/**
 * The whole lines of a reply, as they arrive. Leaving the loop ends the request.
 * @param {Response} response
 * @returns {AsyncGenerator<string[]>}
 */
async function* linesOf(response) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    let unfinished = '';
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      const lines = piece.value.split('\n');
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? '';
      if (lines.length > 0) yield lines;
    }
  } finally {
    // This fails only with the error that has already been thrown.
    reader.cancel().catch(() => {});
  }
}

/** @param {number} ms */
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

