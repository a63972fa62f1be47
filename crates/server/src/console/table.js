// The table of records.

import { openRecord } from './dialog.js';
import { byId, element, oneTabStop, redraw, say } from './dom.js';
import { MAX_RECORD_CHARS, cellsOf, opens } from './record.js';
import { figure, fullTime } from './words.js';

/** @import { Cell } from './record.js' */
/** @import { Entry } from './scan.js' */

const MAX_COLUMNS = 100;
const MAX_CELL_CHARS = 200;

const scroller = byId('scroller');
const chooseRowStop = oneTabStop('records');

/** Whether a click may be under way. */
let isPressed = false;

/** Where the table was last scrolled to by the page, and not by a person. */
let placedAt = 0;

/** @param {string} text */
const shortened = (text) => (text.length > MAX_CELL_CHARS ? `${text.slice(0, MAX_CELL_CHARS)}…` : text);

/**
 * @param {Entry[]} entries In the order of the rows.
 * @param {boolean} flatten
 */
export function drawTable(entries, flatten) {
  /** @type {Map<string, Cell>} */
  const columns = new Map();
  const rows = entries.map(({ line }) => {
    if (line.length > MAX_RECORD_CHARS) return null;
    /** @type {Map<string, string>} */
    const row = new Map();
    for (const cell of cellsOf(line, flatten, MAX_COLUMNS + 1)) {
      // A name that a record repeats gets a column for each time.
      const nth = (/** @type {number} */ repeat) => `${repeat} ${cell.parent}${cell.name}`;
      let repeat = 0;
      while (row.has(nth(repeat))) repeat++;
      row.set(nth(repeat), cell.json);
      if (!columns.has(nth(repeat))) columns.set(nth(repeat), cell);
    }
    return row;
  });

  // Every top-level field gets a column before any gets a second, so that none crowds out the others.
  const chosen = new Set([...columns.values()].sort((a, b) => a.rank - b.rank).slice(0, MAX_COLUMNS));
  const shown = [...columns].filter(([, cell]) => chosen.has(cell));
  const headers = shown.map(([, { parent, name }]) =>
    element('th', { scope: 'col' }, element('small', {}, shortened(parent)), shortened(name)),
  );
  const body = rows.map((row, index) => {
    const { offset, time, line } = entries[index];
    const opener = element('th', { scope: 'row' }, element('button', { title: 'Show this record' }, figure(offset)));
    const cells = row
      ? shown.map(([key]) => drawCell(row.get(key) ?? '""'))
      : [element('td', { class: 'nested', colspan: String(shown.length || 1) }, `Too long for the table: ${shortened(line)}`)];
    return element('tr', { 'data-key': String(offset) }, opener, drawPushTime(time), ...cells);
  });
  const zone = `In your time zone, ${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
  const ownHeaders = [element('th', { scope: 'col' }, 'offset'), element('th', { scope: 'col', class: 'time', title: zone }, 'pushed')];
  redraw(byId('records'), [element('thead', {}, element('tr', {}, ...ownHeaders, ...headers)), element('tbody', {}, ...body)]);
  chooseRowStop();
  say('columns-cut', columns.size > MAX_COLUMNS ? `Only ${MAX_COLUMNS} columns. Open a record to see all its fields.` : '');
}

/** @param {string} json */
function drawCell(json) {
  if (json.startsWith('"')) return element('td', {}, shortened(JSON.parse(json)));
  const kind = json === 'null' ? 'null' : opens(json[0]) ? 'nested' : 'number';
  return element('td', { class: kind }, shortened(json));
}

/** @param {number} time */
function drawPushTime(time) {
  const [day, clock, fraction] = fullTime(time).split(/[ .]/);
  return element('td', { class: 'time' }, element('span', { class: 'day' }, `${day} `), clock, element('span', { class: 'fraction' }, `.${fraction}`));
}

/** @typedef {'top' | 'bottom'} Edge */

/** @param {Edge} edge */
export function scrollTableTo(edge) {
  scroller.scrollTop = edge === 'top' ? 0 : scroller.scrollHeight;
  placedAt = scroller.scrollTop;
}

/**
 * Whether someone has scrolled away from that edge, is pressing a row or has selected text.
 * @param {Edge} edge
 */
export function isTableInUse(edge) {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  const distance = edge === 'top' ? scrollTop : scrollHeight - clientHeight - scrollTop;
  return isPressed || hasSelection() || (distance > 8 && Math.abs(scrollTop - placedAt) > 1);
}

function hasSelection() {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && scroller.contains(selection.anchorNode);
}

byId('records').addEventListener('pointerdown', ({ button }) => (isPressed = button === 0));
for (const ending of ['pointerup', 'pointercancel']) addEventListener(ending, () => (isPressed = false));
byId('records').addEventListener('click', ({ target }) => {
  if (!(target instanceof Element) || (hasSelection() && !target.matches('button'))) return;
  const offset = target.closest('tr')?.dataset.key;
  if (offset) openRecord(Number(offset));
});
