// One open store: keeps what its address asks for in step with the server.

import { parseOffset } from './address.js';
import { Refusal, getJson, isRefusal, storePath } from './api.js';
import { Page, Tail, Tally } from './readers.js';
import { searchOf } from './search.js';

/** @import { Address } from './address.js' */
/** @import { Query, StoreInfo } from './api.js' */
/** @import { Cursor } from './facts.js' */

export class StoreView {
  /** @type {StoreInfo | null} How the store stood when it was last there. */
  info = null;
  /** @type {Cursor[]} */
  cursors = [];
  /** @type {Refusal | null} Why the store is not there now. */
  absence = null;
  /** Whether the name has come to mean another generation while it was open. */
  wasReplaced = false;
  /** @type {Query} */
  search = {};
  /** @type {Refusal | null} Why the address is no search. */
  mistake = null;
  /** @type {Page | Tail | null} Nothing if the address names no place. */
  reader = null;
  /** @type {Tally | null} */
  tally = null;
  #reading = new AbortController();
  #counting = new AbortController();
  #refreshes = { begun: 0, applied: 0 };

  /**
   * @param {Address} address
   * @param {{isHeld: () => boolean, onChange: () => void}} watcher
   */
  constructor(address, watcher) {
    this.address = address;
    this.watcher = watcher;
    this.#startSearch();
  }

  get searches() {
    return Object.keys(this.search).length > 0;
  }

  /** @param {Address} address Another of the same store. */
  moveTo(address) {
    const before = this.address;
    const differs = (/** @type {(keyof Address)[]} */ ...names) => names.some((name) => address[name] !== before[name]);
    this.address = address;
    if (differs('q', 'since', 'until')) this.#startSearch();
    else if (differs('place', 'order')) this.#startReader();
  }

  close() {
    this.#reading.abort();
    this.#counting.abort();
    this.#refreshes.applied = Infinity;
  }

  #startSearch() {
    try {
      [this.search, this.mistake] = [searchOf(this.address), null];
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      [this.search, this.mistake] = [{}, error];
    }
    this.#startTally();
    this.#startReader();
  }

  #startTally() {
    this.#counting.abort();
    this.#counting = new AbortController();
    this.tally = this.searches ? new Tally() : null;
  }

  #startReader() {
    this.#reading.abort();
    this.#reading = new AbortController();
    this.wasReplaced = false;
    const place = this.address.place || (this.address.order === 'newest' ? 'end' : 'start');
    const offset = parseOffset(place.replace(/^\.\./, ''));
    if (this.mistake) this.reader = null;
    else if (place === 'live') this.reader = new Tail(this.watcher.isHeld);
    else if (place === 'start' || place === 'end') this.reader = new Page(place === 'end', null);
    else this.reader = offset === null ? null : new Page(place.startsWith('..'), offset);
  }

  /** Asks how the store stands, and begins to read what is lacking. */
  async refresh() {
    const [turn, path] = [++this.#refreshes.begun, storePath(this.address.store)];
    const answer = await Promise.all([getJson(path), getJson(`${path}/cursors`)]).catch((error) => {
      if (error instanceof Refusal && isRefusal(error, 'not_found', 'invalid_input', 'no_route', 'forbidden')) return error;
      throw error;
    });
    if (turn < this.#refreshes.applied) return;
    this.#refreshes.applied = turn;
    this.absence = answer instanceof Refusal ? answer : null;
    if (!(answer instanceof Refusal)) {
      this.cursors = answer[1].cursors;
      this.#catchUp(answer[0]);
    }
    this.watcher.onChange();
  }

  /** @param {StoreInfo} store */
  async #catchUp(store) {
    if (this.info && this.info.generation !== store.generation) {
      this.#startSearch();
      this.wasReplaced = true;
    }
    if (this.tally && this.tally.oldest < store.first_offset) this.#startTally();
    this.info = store;
    const { reader, tally, search } = this;
    const { signal } = this.#reading;
    if (!reader) return;
    reader.dropTrimmed(store);
    await reader.advance({ store, search, signal });
    if (signal.aborted) return;
    this.watcher.onChange();
    if (!tally || !(reader instanceof Page) || reader.isReading || reader.failure) return;
    await tally.advance({ store, search, signal: this.#counting.signal }, reader);
    if (!this.#counting.signal.aborted) this.watcher.onChange();
  }
}
