// The open store on the page, and its controls.

import { go, here, linkTo, parseOffset } from './address.js';
import { refreshChart } from './chart.js';
import { hideRecord, showRecord } from './dialog.js';
import { byId, element, enable, field, onPress, onSubmit, redraw, say } from './dom.js';
import { startDownload } from './download.js';
import { drawFacts } from './facts.js';
import { Tail } from './readers.js';
import { drawSearch } from './search.js';
import { isPending, summaryOf, warningsOf, whyNoRecords } from './status.js';
import { drawTable, isTableInUse, scrollTableTo } from './table.js';
import { StoreView } from './view.js';
import { figure } from './words.js';

/** @import { Address } from './address.js' */

/** @type {StoreView | null} */
let view = null;

/** @type {{reader: unknown, entries: unknown, flatten: string} | null} What the table shows. */
let drawn = null;

/** @type {Record<string, string>} Where each button of the pager leads. Nothing if it leads nowhere. */
let turns = {};

const isNewestFirst = () => here().order === 'newest';
const liveEdge = () => (isNewestFirst() ? 'top' : 'bottom');
const isHeld = () => Boolean(here().record) || isTableInUse(liveEdge());

/**
 * Says why there are no records to show. Without a title, shows the records.
 * @param {string} title
 * @param {string} [advice]
 */
export function showState(title, advice = '') {
  say('state-title', title);
  say('state-advice', advice);
  byId('state').hidden = !title;
  byId('scroller').hidden = Boolean(title);
}

export const refreshStore = async () => view?.refresh();

/** @param {Address} address */
export function openStore(address) {
  const before = view?.address;
  if (view && before?.store === address.store) {
    view.moveTo(address);
  } else {
    view?.close();
    view = address.store ? new StoreView(address, { isHeld, onChange: drawStore }) : null;
    byId('scroller').scrollTo(0, 0);
    redraw(byId('records'), []);
    drawn = null;
  }
  // What is being typed stays, while the search itself does.
  if (!before || /** @type {const} */ (['store', 'q', 'since', 'until']).some((name) => before[name] !== address[name])) drawSearch(address);
  drawStore();
}

function drawStore() {
  const store = view?.absence ? null : view?.info;
  byId('store').hidden = byId('footer').hidden = !store;
  const record = parseOffset(view?.address.record ?? '');
  if (store && record !== null) showRecord(store, record, view?.reader?.entries ?? []);
  else hideRecord();
  const wasHeld = isHeld();
  const warnings = (view ? warningsOf(view) : []).map(({ text, place }) => {
    const link = place ? [' ', element('a', { href: linkTo({ place, order: '', record: '' }) }, 'Show them')] : [];
    return element('p', {}, text, ...link);
  });
  redraw(byId('warnings'), warnings);
  if (!view) return;
  if (store) {
    drawFacts(store, view.cursors);
    refreshChart(store, view.search);
    drawControls(view, wasHeld);
  }
  drawRecords(view, wasHeld);
}

/**
 * @param {StoreView} view
 * @param {boolean} wasHeld
 */
function drawControls(view, wasHeld) {
  const { reader, info, tally, address } = view;
  const { older, newer } = reader && info ? reader.neighbours(info, tally) : { older: 'start', newer: 'end' };
  const [toOlder, toNewer] = reader ? [older, newer] : ['', ''];
  const [oldest, newest] = [older && 'start', newer && 'end'];
  turns = isNewestFirst()
    ? { first: newest, previous: toNewer, next: toOlder, last: oldest }
    : { first: oldest, previous: toOlder, next: toNewer, last: newest };
  for (const [id, place] of Object.entries(turns)) enable(id, Boolean(place));
  byId('follow').setAttribute('aria-pressed', String(reader instanceof Tail));
  field('newest').checked = isNewestFirst();
  field('flatten').checked = address.flatten !== 'no';
  say('extent-all', view.searches ? 'All found' : 'All records');
  say('range', summaryOf(view).trim());
  const waiting = reader instanceof Tail && wasHeld && info ? info.count - (reader.seen ?? info.count) : 0;
  say('resume', waiting > 0 ? `Paused: ${figure(waiting)} more pushed` : '');
}

/**
 * @param {StoreView} view
 * @param {boolean} wasHeld
 */
function drawRecords(view, wasHeld) {
  const { reader, address } = view;
  // The last page stays, dimmed, while the next is on its way, so that paging does not flicker.
  const isTurning = isPending(view) && drawn !== null;
  byId('scroller').setAttribute('aria-busy', String(isTurning));
  if (isTurning) return;
  const [title, advice] = whyNoRecords(view);
  showState(title, advice);
  if (title || !reader) {
    drawn = null;
    say('columns-cut', '');
    return;
  }
  const { entries } = reader;
  if (drawn?.entries !== entries || drawn.flatten !== address.flatten) {
    drawTable(isNewestFirst() ? entries.toReversed() : entries, address.flatten !== 'no');
  }
  const isAnotherPage = drawn?.reader !== reader;
  if (reader instanceof Tail && (isAnotherPage || !wasHeld)) scrollTableTo(liveEdge());
  else if (isAnotherPage) scrollTableTo('top');
  drawn = { reader, entries, flatten: address.flatten };
}

function downloadChosen() {
  if (!view?.info) return;
  const { info: store, search, mistake, reader } = view;
  const entries = reader?.entries ?? [];
  const isShownOnly = field('extent').value === 'shown';
  const [from, before] = isShownOnly ? [entries[0]?.offset, (entries.at(-1)?.offset ?? 0) + 1] : [store.first_offset, store.count];
  const wanted = { store, search, span: { from, before, down: isNewestFirst() }, format: field('format').value, flatten: field('flatten').checked };
  if (mistake) refuseDownload(mistake.message);
  else if (from === undefined) refuseDownload('No records are shown.');
  else if (!startDownload(wanted)) refuseDownload('Too many downloads are waiting.');
}

/** @param {string} reason */
function refuseDownload(reason) {
  field('extent').setCustomValidity(reason);
  field('extent').reportValidity();
}

for (const id of ['first', 'previous', 'next', 'last']) onPress(id, () => go({ place: turns[id] }));
onPress('follow', () => go({ place: view?.reader instanceof Tail ? String(view.reader.entries[0]?.offset ?? '') : 'live' }));
onPress('resume', () => {
  getSelection()?.removeAllRanges();
  scrollTableTo(liveEdge());
});
onPress('tools', () => byId('tools').setAttribute('aria-expanded', String(byId('main').classList.toggle('with-tools'))));
onPress('save', () => field('extent').setCustomValidity(''));
onSubmit('download', downloadChosen);
onSubmit('jump', () => go({ place: `${isNewestFirst() ? '..' : ''}${parseOffset(field('offset').value)}` }));
byId('flatten').addEventListener('change', () => go({ flatten: field('flatten').checked ? '' : 'no' }, 'replaceState'));
byId('newest').addEventListener('change', () => go({ order: field('newest').checked ? 'newest' : '', place: here().place === 'live' ? 'live' : '' }));
