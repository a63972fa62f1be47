// The list of stores, a page at a time.

const PAGE_STORES = 100;

class StoreList {
  /** The name after which each page begins, from the first to the one that is shown. */
  pages = [''];
  /** @type {StoreInfo[]} */
  stores = [];
  /** @type {string | null} */
  next = null;

  async refresh() {
    const after = this.pages.at(-1) ?? '';
    const page = await getJson('/v1/stores', { after, limit: PAGE_STORES, fields: false });
    if (after === this.pages.at(-1)) [this.stores, this.next] = [page.stores, page.next];
  }

  /** @param {1 | -1} step */
  turn(step) {
    if (step > 0 && this.next) this.pages.push(this.next);
    if (step < 0 && this.pages.length > 1) this.pages.pop();
    this.next = null;
  }

  /** @param {string | undefined} current The name of the store that is open. */
  draw(current) {
    const entries = this.stores.map(({ name, count, first_offset, stored_bytes, buffered }) => {
      const attributes = { href: `#${name}`, 'data-key': name, ...(name === current ? { 'aria-current': 'page' } : {}) };
      const totals = `${countOfRecords(count - first_offset)} · ${size(stored_bytes)}`;
      const behind = buffered
        ? element('span', { class: 'behind' }, `${figure(buffered)} not yet in the bucket`)
        : element('span', {}, 'All in the bucket');
      return element('li', {}, element('a', attributes, element('b', {}, name), element('span', {}, totals), behind));
    });
    redraw(byId('stores'), entries);
    byId('store-pages').hidden = this.pages.length === 1 && !this.next;
    enable('earlier-stores', this.pages.length > 1);
    enable('later-stores', Boolean(this.next));
  }
}

