// Which records an address shows: a page, or the newest as they arrive. Nothing here touches the document.

import { isRefusal } from './api.js';
import { hollow, scan } from './scan.js';

/** @import { StoreInfo } from './api.js' */
/** @import { Entry, Source, Span } from './scan.js' */

const PAGE_RECORDS = 100;

/** A page also ends once its records are this long together. */
const PAGE_CHARS = 4 << 20;

/** Counting matches stops at either of these. */
const MAX_TALLY = { records: 10_000, ms: 10_000 };

/** @param {Entry[]} entries */
const hasRoom = (entries) => entries.length < PAGE_RECORDS && entries.reduce((sum, { line }) => sum + line.length, 0) <= PAGE_CHARS;

/** What a page and a tail share. */
class Reader {
  /** @type {Entry[]} By rising offset. A change makes another array. */
  entries = [];
  isReading = false;
  /** @type {unknown} Why the last read stopped short. */
  failure = null;
  /** @type {number | null} The first offset that was asked for or shown, if it is trimmed away. */
  trimmed = null;

  /** @param {StoreInfo} store */
  dropTrimmed({ first_offset }) {
    if (!(this.entries[0]?.offset < first_offset)) return;
    this.trimmed ??= this.entries[0].offset;
    this.entries = this.entries.filter(({ offset }) => offset >= first_offset);
  }
}

/**
 * As many records as fit, from one offset up or down. Its neighbours begin where it ends, so pages of any length
 * miss nothing.
 */
export class Page extends Reader {
  /** Whether a record was found that did not fit. */
  hasMore = false;
  /** Whether a read has come to its end. */
  hasRead = false;
  /** @type {Span | null} What is left to read. */
  rest = null;
  /** The offset from which it is read, once the store is known. */
  origin = 0;

  /**
   * @param {boolean} down
   * @param {number | null} wanted Its first offset, or going down its last. By default, the store's.
   * @param {number} [floor] Where going down ends.
   */
  constructor(down, wanted, floor = 0) {
    super();
    this.down = down;
    this.wanted = wanted;
    this.floor = floor;
  }

  /** Whether it has all that the search finds in the store. */
  get isWhole() {
    return this.wanted === null && !this.hasMore && !this.failure;
  }

  /**
   * Reads what it still lacks. Never fails.
   * @param {Source} source
   */
  async advance(source) {
    if (this.isReading || isRefusal(this.failure, 'invalid_input')) return;
    const rest = this.restIn(source.store);
    if (rest.from >= rest.before) [this.hasMore, this.failure] = [false, null];
    if (this.hasMore && !hasRoom(this.entries)) return;
    [this.isReading, this.hasMore] = [rest.from < rest.before, false];
    try {
      await scan(source, rest, PAGE_RECORDS + 1 - this.entries.length, (entry) => {
        this.hasMore = !hasRoom(this.entries);
        if (!this.hasMore) this.entries = this.down ? [entry, ...this.entries] : [...this.entries, entry];
        return !this.hasMore;
      });
      this.failure = null;
    } catch (error) {
      // What lies past a full page is the next one's to tell.
      if (hasRoom(this.entries)) this.failure = error;
      else this.hasMore = true;
    }
    [this.isReading, this.hasRead] = [false, true];
  }

  /** @param {StoreInfo} store */
  restIn({ first_offset, count }) {
    const { down, wanted } = this;
    if (wanted !== null && wanted < first_offset) this.trimmed = wanted;
    if (!this.rest) {
      this.origin = down ? Math.min((wanted ?? count) + 1, count) : wanted ?? first_offset;
      this.rest = down ? { from: this.floor, before: this.origin, down } : { from: this.origin, before: count, down };
    } else if (!down) {
      this.rest.before = count;
    } else if (wanted === null && this.entries.length === 0 && !this.failure) {
      // Nothing is shown that newer records could push away.
      this.rest = { from: this.origin, before: count, down };
      this.origin = count;
    }
    this.rest.from = Math.max(this.rest.from, first_offset);
    return this.rest;
  }

  /**
   * The places of the pages on either side, where there are any.
   * @param {StoreInfo} store
   * @param {Tally | null} tally
   */
  neighbours({ first_offset, count }, tally) {
    if (!this.rest) return { older: '', newer: '' };
    const goesOn = this.hasMore || Boolean(this.failure);
    // Where nothing can be read, the way on is a step over it.
    const step = this.failure && this.entries.length === 0 ? PAGE_RECORDS : 0;
    const [low, high] = this.down ? [this.rest.before - step, this.origin] : [this.origin, this.rest.from + step];
    const [oldest, newest] = tally?.isComplete ? [tally.oldest, tally.newest] : [first_offset, count - 1];
    return {
      older: low > oldest && (goesOn || !this.down) ? `..${low - 1}` : '',
      newer: high <= newest && (goesOn || this.down) ? String(high) : '',
    };
  }
}

/** A store's newest records. */
export class Tail extends Reader {
  /** @type {number | null} The store's count when they were read. */
  seen = null;
  /** @type {{from: number, before: number, total: number} | null} The latest offsets that were passed over, and how many in all. */
  gap = null;

  /** @param {() => boolean} isHeld Whether someone is looking at the records, so that they must stay. */
  constructor(isHeld) {
    super();
    this.isHeld = isHeld;
  }

  /**
   * Takes in what has been pushed. Never fails.
   * @param {Source} source
   */
  async advance(source) {
    const { seen } = this;
    const mustWait = () => this.entries.length > 0 && this.isHeld();
    if (this.isReading || seen === source.store.count || mustWait() || isRefusal(this.failure, 'invalid_input')) return;
    const news = new Page(true, null, seen ?? 0);
    this.isReading = true;
    await news.advance(source);
    [this.isReading, this.failure] = [false, news.failure];
    // Damage does not pass, so it is left behind like any other gap.
    if (mustWait() || (news.failure && !isRefusal(news.failure, 'damaged'))) return;
    if (seen !== null && news.rest && !news.isWhole) {
      const { from, before } = news.rest;
      this.gap = { from, before, total: (this.gap?.total ?? 0) + before - from };
    }
    if (seen !== null && seen < source.store.first_offset) this.trimmed ??= seen;
    const entries = [...news.entries];
    for (const older of news.isWhole ? this.entries.toReversed() : []) if (hasRoom(entries)) entries.unshift(older);
    [this.entries, this.seen] = [entries, source.store.count];
  }

  /** @param {StoreInfo} store */
  neighbours({ first_offset }) {
    const low = this.entries[0]?.offset;
    return { older: low > first_offset ? `..${low - 1}` : '', newer: '' };
  }
}

/** How many records a search finds, within bounds. */
export class Tally {
  found = 0;
  oldest = Infinity;
  newest = -1;
  isComplete = false;
  /** Whether the last count stopped short, so that there may be more. */
  isCut = false;
  /** Whether that was at a bound or at damage. Any other failure may pass. */
  hasGivenUp = false;
  isCounting = false;
  /** @type {Span} */
  rest = { from: 0, before: 0, down: false };

  /** @param {Entry} entry */
  add({ offset }) {
    [this.found, this.oldest, this.newest] = [this.found + 1, Math.min(this.oldest, offset), offset];
    return true;
  }

  /**
   * Counts on to the store's end. Never fails.
   * @param {Source} source
   * @param {Page} page If it has all the matches, the store is not searched for them again.
   */
  async advance(source, page) {
    if (this.isCounting || this.hasGivenUp) return;
    const { rest } = this;
    if (rest.from === 0 && page.isWhole && page.rest) {
      for (const entry of page.entries) this.add(entry);
      rest.from = page.down ? page.origin : page.rest.from;
    }
    [rest.from, rest.before] = [Math.max(rest.from, source.store.first_offset), source.store.count];
    const signal = AbortSignal.any([source.signal, AbortSignal.timeout(MAX_TALLY.ms)]);
    this.isCounting = true;
    const counting = scan(hollow({ ...source, signal }), rest, MAX_TALLY.records - this.found, (entry) => this.add(entry));
    // A failure leaves a rest, and the page that comes to it gives the reason.
    const failure = await counting.catch((error) => error);
    this.isCounting = false;
    this.isCut = rest.from < rest.before;
    this.isComplete = !this.isCut;
    this.hasGivenUp = this.isCut && (this.found >= MAX_TALLY.records || signal.aborted || isRefusal(failure, 'damaged'));
  }
}
