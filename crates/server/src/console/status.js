// What the page says of an open store, in place of its records or around them.

import { isRefusal, reasonOf } from './api.js';
import { Page, Tail } from './readers.js';
import { countOfRecords, figure } from './words.js';

/** @import { StoreView } from './view.js' */

const SEARCH_HINT = 'Text is looked for in strings, and field=value in that field. Put text with = < > or ~ in double quotes.';

/**
 * Why a read stopped short, unless the next refresh will explain that better.
 * @param {StoreView} view
 */
function failureOf({ reader }) {
  const failure = reader?.failure;
  return failure && !isRefusal(failure, 'not_found', 'conflict', 'trimmed', 'unauthorized', 'forbidden') ? reasonOf(failure) : '';
}

/**
 * Whether it has yet to be known what there is to show.
 * @param {StoreView} view
 */
export function isPending(view) {
  const { reader } = view;
  if (view.absence || !reader || reader.entries.length > 0 || failureOf(view)) return false;
  if (reader instanceof Tail) return reader.seen === null;
  // Going on into new records is no reason to take back that nothing was found.
  return !reader.hasRead || Boolean(reader.failure);
}

/**
 * @param {StoreView} view
 * @returns {string[]} A title and advice, or no title if there are records to show.
 */
export function whyNoRecords(view) {
  const { absence, info, reader, address } = view;
  if (isRefusal(absence, 'forbidden')) return [`You may not read ${address.store}`, reasonOf(absence)];
  if (isRefusal(absence, 'invalid_input')) return ['No store can have that name', reasonOf(absence)];
  if (isRefusal(absence, 'no_route')) return ['No store can have that name', 'A name begins with a letter or digit.'];
  if (absence && info) return [`${address.store} has been deleted`, 'A push to that name creates it again.'];
  if (absence) return [`There is no store named ${address.store}`, 'A push to that name creates it.'];
  const mistake = view.mistake ?? reader?.failure;
  if (isRefusal(mistake, 'invalid_input')) return ['That search is not understood', reasonOf(mistake)];
  if (!reader) return [`${address.place} is no place in a store`, 'After the name comes an offset, start, end or live.'];
  if (reader.entries.length > 0) return [''];
  if (failureOf(view)) return ['These records cannot be read', failureOf(view)];
  if (!info || isPending(view)) return [view.searches ? 'Searching…' : 'Reading…'];

  const whileOpen = reader instanceof Tail ? 'Waiting for the next push.' : 'New records will appear here.';
  const advice = info.closed ? 'The store is closed.' : whileOpen;
  if (info.count === 0) return [info.closed ? 'No records' : 'No records yet', advice];
  if (info.count === info.first_offset) return ['All records are trimmed away', advice];
  const wanted = reader instanceof Page ? reader.wanted : null;
  if (wanted !== null && wanted >= info.count && reader instanceof Page && !reader.down) {
    return [`Offset ${figure(wanted)} is past the end`, `The last record is at offset ${figure(info.count - 1)}.`];
  }
  if (!view.searches) return ['These records are trimmed away'];
  return [wanted === null ? 'Nothing found' : 'Nothing found from here on', address.q ? SEARCH_HINT : 'No record was pushed in that time.'];
}

/**
 * @param {StoreView} view
 * @returns {{text: string, place?: string}[]} What to warn of, and where to see the records that it concerns.
 */
export function warningsOf(view) {
  const { reader, info } = view;
  if (!reader || !info || view.absence) return [];
  const warnings = [];
  if (view.wasReplaced) {
    warnings.push({ text: 'This store was deleted or recovered while it was open, so its offsets may now mean other records.' });
  }
  if (reader.trimmed !== null) {
    warnings.push({ text: `Offset ${figure(reader.trimmed)} is trimmed away. The store now begins at offset ${figure(info.first_offset)}.` });
  }
  if (reader.entries.length > 0 && failureOf(view)) warnings.push({ text: `No more records can be read here: ${failureOf(view)}` });
  if (reader instanceof Tail && reader.gap) {
    const { from, before, total } = reader.gap;
    const what = view.searches ? `matches among ${countOfRecords(total)}` : countOfRecords(total);
    const where = `${total > before - from ? 'last ' : ''}at offsets ${figure(from)} to ${figure(before - 1)}`;
    warnings.push({ text: `Following passed over ${what}, ${where}.`, place: String(from) });
  }
  return warnings;
}

/**
 * The line under the table.
 * @param {StoreView} view
 */
export function summaryOf(view) {
  const { reader, tally, info } = view;
  if (!reader || !info) return '';
  const offsets = [reader.entries[0], reader.entries.at(-1)].map((entry) => entry && figure(entry.offset));
  if (view.address.order === 'newest') offsets.reverse();
  const range = offsets[0] ? `Offsets ${offsets[0]} to ${offsets[1]}` : '';
  if (reader instanceof Tail) return info.closed ? range : `Following. ${range}`;
  if (!tally) return range || (isPending(view) ? 'Reading…' : '');
  if (reader.isReading && reader.rest && !reader.hasRead) return `Searching, ${countOfRecords(reader.rest.before - reader.rest.from)} to go. ${range}`;
  if (tally.isComplete) return `${figure(tally.found)} found. ${range}`;
  return tally.isCut ? `At least ${figure(Math.max(tally.found, reader.entries.length))} found. ${range}` : range;
}
