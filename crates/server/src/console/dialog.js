// The dialog that shows one record whole. It is open while the address names a record, so Back closes it.

import { go, here, linkTo } from './address.js';
import { reasonOf } from './api.js';
import { byId, field, onPress, say } from './dom.js';
import { MAX_RECORD_CHARS, indented } from './record.js';
import { scan } from './scan.js';
import { figure, fullTime } from './words.js';

/** @import { StoreInfo } from './api.js' */
/** @import { Entry } from './scan.js' */

const dialog = /** @type {HTMLDialogElement} */ (byId('record'));

/** @type {{link: string, entry: Entry | null} | null} The address at which it was opened, and its record once that is read. */
let opened = null;

/** @param {number} offset */
export function openRecord(offset) {
  go({ record: String(offset) });
  history.replaceState({ opensRecord: true }, '');
}

export function hideRecord() {
  opened = null;
  dialog.close();
}

/**
 * @param {StoreInfo} store
 * @param {number} offset
 * @param {Entry[]} known The records that need not be read again.
 */
export async function showRecord(store, offset, known) {
  if (opened?.link === linkTo({})) return;
  const mine = (opened = { link: linkTo({}), entry: known.find((entry) => entry.offset === offset) ?? null });
  say('record-title', `Offset ${figure(offset)}`);
  drawRecord('Reading…');
  if (!dialog.open) dialog.showModal();
  byId('record-text').scrollTop = 0;
  if (mine.entry) return;
  const source = { store, search: {}, signal: new AbortController().signal };
  const reading = scan(source, { from: offset, before: offset + 1, down: false }, 1, (entry) => Boolean((mine.entry = entry)));
  const whyNone = await reading.then(() => 'There is no record at this offset.', (error) => `It cannot be read: ${reasonOf(error)}`);
  if (opened === mine) drawRecord(whyNone);
}

/** @param {string} [whyNone] */
function drawRecord(whyNone = '') {
  const entry = opened?.entry;
  const isCut = entry && entry.line.length > MAX_RECORD_CHARS;
  byId('record-tools').hidden = !entry;
  say('copy', 'Copy');
  say('record-note', entry ? `Pushed ${fullTime(entry.time)}${isCut ? '. Only its beginning is shown; Copy takes all of it.' : ''}` : whyNone);
  say('record-text', !entry ? '' : isCut ? `${entry.line.slice(0, 20_000)}…` : indented(entry.line, field('escapes').checked));
}

/** @param {string} text */
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text).then(() => true, () => false);
  // A page that came over plain HTTP from another machine has only this way.
  const fill = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData('text/plain', text);
    event.preventDefault();
  };
  document.addEventListener('copy', fill);
  const isCopied = document.execCommand('copy');
  document.removeEventListener('copy', fill);
  return isCopied;
}

onPress('copy', async () => say('copy', (await copy(opened?.entry?.line ?? '')) ? 'Copied' : 'Not allowed to copy'));
byId('escapes').addEventListener('change', () => drawRecord());
dialog.addEventListener('close', () => {
  if (dialog.open || !opened || !here().record) return;
  if (history.state?.opensRecord) history.back();
  else go({ record: '' }, 'replaceState');
});
