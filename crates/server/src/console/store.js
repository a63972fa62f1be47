// One store: a page of its records, or its newest as they arrive.

const PAGE_RECORDS = 100;

/** A page also ends once its records are this long together. */
const PAGE_CHARS = 4 << 20;

const LIVE_REDRAW_MS = 250;

/**
 * Says why there are no records to show. Without a title, shows the records.
 * @param {string} title
 * @param {string} [advice]
 */
function showState(title, advice = '') {
  say('state-title', title);
  say('state-advice', advice);
  byId('state').hidden = !title;
  byId('scroller').hidden = byId('footer').hidden = Boolean(title);
}

/** What one address shows. Going elsewhere closes it and makes another. */
class StoreView {
  /** @type {StoreInfo | null} */
  info = null;
  /** @type {string[]} The records that are shown, from `start` on. */
  lines = [];
  start = 0;
  /** The store as it was when they were read, or nothing if they have yet to be. */
  readAt = /** @type {StoreInfo | null} */ (null);
  /** Why the last read failed. */
  failure = '';
  isMissing = false;
  isClosed = false;
  wasDrawn = false;
  reading = new AbortController();

  /**
   * @param {string} name
   * @param {number | 'live' | null} place An offset, the end as it moves, or the first record.
   */
  constructor(name, place) {
    this.name = name;
    this.place = place;
    this.path = `/v1/stores/${name}`;
  }

  get end() {
    return this.start + this.lines.length;
  }

  /** How many records make a page here. Long ones make it short. */
  get stride() {
    return length(this.lines) > PAGE_CHARS ? this.lines.length : PAGE_RECORDS;
  }

  close() {
    this.isClosed = true;
    this.reading.abort();
  }

  /** Asks how the store stands, and reads again if what is shown no longer holds. */
  async refresh() {
    /** @type {StoreInfo | null} */
    const info = await getJson(this.path).catch((error) => {
      if (isRefusal(error, 'not_found') || isRefusal(error, 'invalid_input')) return null;
      throw error;
    });
    if (this.isClosed) return;
    this.isMissing = !info;
    if (info) {
      if (this.info && this.info.generation !== info.generation) {
        say('notice', 'This store was deleted or recovered while it was open, so its offsets may now mean other records.');
        [this.lines, this.readAt] = [[], null];
      }
      this.info = info;
      if (this.isOutdatedBy(info)) this.read(info);
    }
    this.drawControls();
    // The last page stays while the next is on its way, so that paging does not flicker.
    const isTurningPage = this.start < (info?.count ?? 0) && !byId('scroller').hidden && !this.wasDrawn;
    if (!info || (this.lines.length === 0 && !isTurningPage)) this.drawRecords();
  }

  /** @param {StoreInfo} info */
  isOutdatedBy(info) {
    if (!this.readAt) return true;
    if (this.place === 'live') return false;
    const hasRoom = this.readAt.count < this.start + PAGE_RECORDS;
    return info.first_offset > this.start || (hasRoom && info.count > this.readAt.count);
  }

  /**
   * Never fails. After an error, the next refresh reads again.
   * @param {StoreInfo} info
   */
  async read(info) {
    this.reading.abort();
    const { signal } = (this.reading = new AbortController());
    this.readAt = info;
    try {
      await (this.place === 'live' ? this.follow(info, signal) : this.readPage(info, this.place, signal));
    } catch (error) {
      if (signal.aborted) return;
      this.readAt = null;
      // The refresh itself accounts for these, and for a server that does not answer.
      const isExplained = ['not_found', 'conflict', 'trimmed', 'unauthorized'].some((type) => isRefusal(error, type));
      if (error instanceof Refusal && !isExplained) this.failure = error.message;
    }
    if (!signal.aborted) this.drawRecords();
  }

  /**
   * @param {StoreInfo} info
   * @param {number | null} wanted
   * @param {AbortSignal} signal
   */
  async readPage(info, wanted, signal) {
    const offset = this.readableFrom(wanted ?? info.first_offset, info);
    const query = { offset, limit: PAGE_RECORDS, generation: info.generation };
    if (this.lines.length === 0) this.start = offset;
    const response = await call(`${this.path}/records`, query, signal);
    /** @type {string[]} */
    const lines = [];
    try {
      for await (const more of linesOf(response)) {
        for (const line of more) if (length(lines) <= PAGE_CHARS) lines.push(line);
        if (length(lines) > PAGE_CHARS) break;
      }
    } catch (error) {
      // A reply breaks off before damage. The next page begins there, and is told the reason.
      if (lines.length === 0 || signal.aborted) throw error;
    }
    [this.lines, this.start, this.failure] = [lines, offset, ''];
  }

  /**
   * Goes on from the last record that is shown, or begins a page before the end.
   * @param {StoreInfo} info
   * @param {AbortSignal} signal
   */
  async follow(info, signal) {
    const lastPage = Math.max(info.first_offset, info.count - PAGE_RECORDS);
    if (this.lines.length === 0 || this.end < lastPage) [this.lines, this.start] = [[], lastPage];
    const query = { offset: this.end, follow: true, generation: info.generation };
    const response = await call(`${this.path}/records`, query, signal);
    this.failure = '';
    let isDrawDue = false;
    for await (const more of linesOf(response)) {
      const end = this.end + more.length;
      this.lines = this.lines.concat(more).slice(-PAGE_RECORDS);
      while (this.lines.length > 1 && length(this.lines) > PAGE_CHARS) this.lines.shift();
      this.start = end - this.lines.length;
      if (isDrawDue) continue;
      isDrawDue = true;
      pause(LIVE_REDRAW_MS).then(() => {
        isDrawDue = false;
        if (!signal.aborted) this.drawRecords();
      });
    }
    if (!(await getJson(this.path)).closed) throw new Error('only a closed store has an end');
  }

  /**
   * @param {number} offset
   * @param {StoreInfo} info
   */
  readableFrom(offset, info) {
    if (offset >= info.first_offset) return offset;
    say('notice', `Offset ${figure(offset)} is trimmed away. The store now begins at offset ${figure(info.first_offset)}.`);
    return info.first_offset;
  }

  drawControls() {
    const { info } = this;
    byId('store').hidden = !info || this.isMissing;
    if (!info) return;
    say('name', info.name);
    const facts = [
      ['Records', figure(info.count - info.first_offset)],
      ...(info.first_offset > 0 ? [['Trimmed', figure(info.first_offset)]] : []),
      ['In the bucket', size(info.stored_bytes)],
      ['Objects', figure(info.objects)],
      ['Not yet in the bucket', countOfRecords(info.buffered)],
      ['Last push', new Date(info.pushed_at).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' })],
      ...(info.closed ? [['State', 'Closed']] : []),
    ];
    redraw(byId('facts'), facts.map(([name, value]) => element('div', {}, element('dt', {}, name), element('dd', {}, value))));
    for (const id of ['first', 'previous']) enable(id, this.start > info.first_offset);
    enable('next', this.place !== 'live' && this.end < info.count);
    enable('last', this.place !== 'live' && this.end !== info.count);
    byId('follow').setAttribute('aria-pressed', String(this.place === 'live'));
  }

  drawRecords() {
    this.drawControls();
    const [title, advice] = this.whyNoRecords();
    const scroller = byId('scroller');
    const wasAtEnd = scroller.hidden || scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    showState(title, advice);
    if (title) return;
    drawTable(this.lines, this.start);
    const range = `Offsets ${figure(this.start)} to ${figure(this.end - 1)}`;
    say('range', this.place === 'live' && !this.info?.closed ? `Following. ${range}` : range);
    if (this.place === 'live' && (wasAtEnd || !this.wasDrawn)) scroller.scrollTop = scroller.scrollHeight;
    else if (!this.wasDrawn) scroller.scrollTop = 0;
    this.wasDrawn = true;
  }

  /** @returns {string[]} A title and advice, or no title if there are records to show. */
  whyNoRecords() {
    const { info, name } = this;
    if (!info) return [`There is no store named ${name}`, 'A push to that name creates it.'];
    if (this.isMissing) return [`${name} has been deleted`, 'A push to that name creates it again.'];
    if (this.failure) return ['These records cannot be read', this.failure];
    if (this.lines.length > 0) return [''];
    const whileOpen = this.place === 'live' ? 'Waiting for the next push.' : 'New records will appear here.';
    const advice = info.closed ? 'The store is closed.' : whileOpen;
    if (info.count === 0) return [info.closed ? 'No records' : 'No records yet', advice];
    if (info.count === info.first_offset) return ['All records are trimmed away', advice];
    if (this.start < info.count) return ['Reading…'];
    return [`Offset ${figure(this.start)} is past the end`, `The last record is at offset ${figure(info.count - 1)}.`];
  }
}

/** @param {string[]} lines */
const length = (lines) => lines.reduce((sum, line) => sum + line.length, 0);

