// What is said of a store above its records: its figures, rules and cursors.

import { linkTo } from './address.js';
import { byId, element, oneTabStop, redraw, say } from './dom.js';
import { countOfRecords, duration, figure, fullTime, size } from './words.js';

/** @import { StoreInfo } from './api.js' */

/** @typedef {{name: string, offset: number, lag: number}} Cursor */

const chooseCursorStop = oneTabStop('cursors');

/**
 * @param {StoreInfo} store
 * @param {Cursor[]} cursors
 */
export function drawFacts(store, cursors) {
  const { count, first_offset } = store;
  const facts = [
    ['Records', figure(count - first_offset)],
    ...(first_offset > 0 ? [['Trimmed', `${figure(first_offset)} of ${figure(count)} pushed`]] : []),
    ['In the bucket', size(store.stored_bytes)],
    ['Objects', figure(store.objects)],
    ['Not yet in the bucket', countOfRecords(store.buffered)],
    ['Last push', count > 0 ? fullTime(store.pushed_at).slice(0, -4) : 'None'],
    ...(store.closed ? [['State', 'Closed']] : []),
  ];
  say('name', store.name);
  redraw(byId('facts'), facts.map(([name, value]) => element('div', {}, element('dt', {}, name), element('dd', {}, value))));
  say('rules', Object.entries(store.rules).map(ruleText).join(', ') || 'none');
  const links = cursors.map(({ name, offset, lag }) => {
    const state = offset < first_offset ? 'trimmed away' : lag > 0 ? `${figure(lag)} behind` : 'up to date';
    const href = linkTo({ place: String(offset), q: '', since: '', until: '', order: '', record: '' });
    return element('span', { 'data-key': name }, element('a', { href }, name), ` at ${figure(offset)}, ${state}`);
  });
  redraw(byId('cursors'), links.length > 0 ? links : [element('span', {}, 'none')]);
  chooseCursorStop();
}

/**
 * A rule as the configuration file writes it.
 * @param {[string, string | number | boolean]} rule
 */
function ruleText([key, value]) {
  if (!key.endsWith('_ms')) return `${key} = ${value}`;
  const endless = key === 'retain_ms' ? 'forever' : 'never';
  return `${key.slice(0, -3)} = ${Number.isSafeInteger(value) ? duration(Number(value)) : endless}`;
}
