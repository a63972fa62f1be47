// Going through a store's records.

import { Refusal, call, linesOf, storePath } from './api.js';

/** @import { Query, StoreInfo } from './api.js' */

/** @typedef {{offset: number, time: number, line: string}} Entry A record as it was pushed, and when. */
/** @typedef {{from: number, before: number, down: boolean}} Span Offsets, and whether to begin with the highest. */
/** @typedef {{store: StoreInfo, search: Query, signal: AbortSignal}} Source */

const ENVELOPE = /^\{"offset":(\d+),"time":"([^"]*)","record":/;

/**
 * The same records with next to nothing in them, for counting.
 * @param {Source} source
 * @returns {Source}
 */
export const hollow = (source) => ({ ...source, search: { ...source.search, fields: '_' } });

/**
 * Offers up to `limit` records to `take`, until it declines one. The span shrinks to what has not been dealt with,
 * so another scan can go on with it, after a failure too.
 * @param {Source} source
 * @param {Span} span
 * @param {number} limit
 * @param {(entry: Entry) => boolean} take
 */
export async function scan({ store, search, signal }, span, limit, take) {
  const moveTo = (/** @type {number} */ place) => (span[span.down ? 'before' : 'from'] = place);

  /** @param {number} asked */
  async function request(asked) {
    const range = { generation: store.generation, offset: span.from, before: span.before, desc: span.down, limit: asked };
    const response = await call(`${storePath(store.name)}/records`, { ...search, ...range, envelope: true, progress: true }, signal);
    for await (const lines of linesOf(response)) {
      for (const line of lines) {
        const [head, offset, time] = line.match(ENVELOPE) ?? [];
        if (head) {
          const isTaken = take({ offset: Number(offset), time: Date.parse(time), line: line.slice(head.length, -1) });
          if (!isTaken) return void (limit = 0);
          moveTo(Number(offset) + (span.down ? 0 : 1));
          [limit, asked] = [limit - 1, asked - 1];
        } else if (line.startsWith('[')) {
          const [{ error }] = JSON.parse(line);
          if (error) throw new Refusal(error);
          if (asked > 0) moveTo(span.down ? span.from : span.before);
          return;
        } else {
          moveTo(JSON.parse(line));
        }
      }
    }
    throw new Error('the reply lacks its last line');
  }

  for (let step = limit; limit > 0 && span.from < span.before; ) {
    const [asked, left] = [Math.min(step, limit), span.before - span.from];
    try {
      await request(asked);
    } catch (error) {
      if (error instanceof Refusal || signal.aborted) throw error;
      if (span.before - span.from < left) continue;
      // A reply breaks off at damage, and the browser may then drop what it has of it, with the reason. Ever
      // shorter reads end before the damage, until one begins there and is refused in words.
      if (asked === 1) throw error;
      step = Math.floor(asked / 2);
    }
  }
}
