// The chart of a store's records over time. Dragging over it chooses a time range.

import { go } from './address.js';
import { getJson, reasonOf, storePath } from './api.js';
import { byId, element, redraw, say } from './dom.js';
import { countOfRecords, duration, figure, shortTime } from './words.js';

/** @import { Query, StoreInfo } from './api.js' */

/** @typedef {{start: number, step_ms: number, counts: number[], estimated: number}} Histogram */

const MAX_BARS = 96;

/** Fewer bars get empty ones before them, so that a single push is not one wide block. */
const MIN_BARS = 24;

/** Counting asks the bucket, so a store that keeps changing is counted only this often. */
const RECOUNT_MS = 10_000;

const bars = byId('bars');

/** @type {Histogram | null} */
let plotted = null;
/** The last count: which store and times, how the store stood, and when the next may begin, which is after its end. */
let counted = { subject: '', state: '', nextAt: 0, stop: new AbortController() };
/** @type {Query} The time range that was counted. */
let period = {};
/** @type {number | null} The bar at which a drag began. */
let dragStart = null;

/**
 * Never fails.
 * @param {StoreInfo} store
 * @param {Query} search Only its times count.
 */
export async function refreshChart(store, search) {
  const times = Object.fromEntries(Object.entries(search).filter(([name]) => name === 'since' || name === 'until'));
  const [subject, state] = [JSON.stringify([store.name, store.generation, times]), `${store.first_offset} ${store.count}`];
  if (subject !== counted.subject) {
    counted.stop.abort();
    plot(null, '');
  } else if (state === counted.state || dragStart !== null || Date.now() < counted.nextAt) return;
  const mine = (counted = { subject, state, nextAt: Infinity, stop: new AbortController() });
  period = times;
  try {
    const histogram = await getJson(`${storePath(store.name)}/histogram`, { ...times, bins: MAX_BARS }, mine.stop.signal);
    if (counted === mine) plot(histogram.counts.some(Boolean) ? padded(histogram) : null, 'No records in this time');
    // An empty store costs nothing to count, and its first records should show at once.
    mine.nextAt = store.count === store.first_offset ? 0 : Date.now() + RECOUNT_MS;
  } catch (error) {
    if (counted === mine) plot(null, `No chart: ${reasonOf(error)}`);
    [mine.state, mine.nextAt] = ['', Date.now() + RECOUNT_MS];
  }
}

/** @param {Histogram} histogram */
function padded(histogram) {
  const missing = period.since ? 0 : Math.max(0, MIN_BARS - histogram.counts.length);
  return { ...histogram, start: histogram.start - missing * histogram.step_ms, counts: [...Array(missing).fill(0), ...histogram.counts] };
}

/**
 * @param {Histogram | null} histogram
 * @param {string} whyNone
 */
function plot(histogram, whyNone) {
  [plotted, dragStart] = [histogram, null];
  const { start = 0, step_ms = 0, counts = [], estimated = 0 } = histogram ?? {};
  const titleOf = (/** @type {number} */ at) => `${shortTime(start + at * step_ms)}: ${countOfRecords(counts[at])}`;
  redraw(bars, counts.map((_, at) => element('div', { title: titleOf(at) }, element('i', {}))));
  const highest = Math.max(...counts);
  bars.querySelectorAll('i').forEach((bar, at) => (bar.style.height = counts[at] ? `max(2px, ${(100 * counts[at]) / highest}%)` : '0'));
  const total = counts.reduce((sum, count) => sum + count, 0);
  const caption = `${countOfRecords(total)} pushed, ${duration(step_ms)} a bar${estimated ? `, ${figure(estimated)} placed by estimate` : ''}`;
  say('chart-caption', histogram ? `${caption}. Drag to narrow.` : whyNone);
  say('chart-start', histogram ? shortTime(start) : '');
  say('chart-end', histogram ? shortTime(start + counts.length * step_ms) : '');
}

/**
 * The bars from where the drag began to the pointer.
 * @param {PointerEvent} event
 */
function draggedBars({ clientX }) {
  const { left, width } = bars.getBoundingClientRect();
  const count = bars.children.length;
  const at = Math.max(0, Math.min(count - 1, Math.floor(((clientX - left) / width) * count)));
  return { at, first: Math.min(at, dragStart ?? at), last: Math.max(at, dragStart ?? at) };
}

/** @param {{first: number, last: number} | null} range */
function markBars(range) {
  [...bars.children].forEach((bar, at) => bar.classList.toggle('chosen', range !== null && at >= range.first && at <= range.last));
}

function endDrag() {
  dragStart = null;
  markBars(null);
}

bars.addEventListener('pointerdown', (event) => {
  if (!plotted || event.button !== 0) return;
  bars.setPointerCapture(event.pointerId);
  dragStart = draggedBars(event).at;
  markBars(draggedBars(event));
});
bars.addEventListener('pointermove', (event) => dragStart === null || markBars(draggedBars(event)));
bars.addEventListener('pointercancel', endDrag);
bars.addEventListener('pointerup', (event) => {
  if (!plotted || dragStart === null) return;
  const { first, last } = draggedBars(event);
  endDrag();
  // The bars begin at round times, so the outer two may reach past the range that was counted.
  const since = Math.max(plotted.start + first * plotted.step_ms, Date.parse(String(period.since)) || 0);
  const until = Math.min(plotted.start + (last + 1) * plotted.step_ms, Date.parse(String(period.until)) || Infinity);
  go({ since: new Date(since).toJSON(), until: new Date(until).toJSON(), place: '' });
});
