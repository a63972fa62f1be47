// The table of records, and the dialog that shows one whole.

const MAX_COLUMNS = 100;
const MAX_CELL_CHARS = 200;

/** @param {string} text */
const shortened = (text) => (text.length > MAX_CELL_CHARS ? `${text.slice(0, MAX_CELL_CHARS)}…` : text);

/**
 * Draws the records, of which the first is at offset `start`.
 * @param {string[]} lines
 * @param {number} start
 */
function drawTable(lines, start) {
  /** @type {Map<string, Cell>} */
  const columns = new Map();
  const flatten = field('flatten').checked;
  const rows = lines.map((line) => {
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

  const shown = [...columns].slice(0, MAX_COLUMNS);
  const headers = shown.map(([, { parent, name }]) =>
    element('th', { scope: 'col' }, element('small', {}, shortened(parent)), shortened(name)),
  );
  const body = rows.map((row, index) => {
    const offset = start + index;
    const opener = element('button', { 'data-key': String(offset), title: 'Show this record' }, figure(offset));
    const cells = row
      ? shown.map(([key]) => drawCell(row.get(key) ?? '""'))
      : [element('td', { class: 'nested', colspan: String(shown.length || 1) }, `Too long for the table: ${shortened(lines[index])}`)];
    return element('tr', {}, element('th', { scope: 'row' }, opener), ...cells);
  });
  redraw(byId('records'), [
    element('thead', {}, element('tr', {}, element('th', { scope: 'col' }, 'offset'), ...headers)),
    element('tbody', {}, ...body),
  ]);
  byId('records').onclick = ({ target }) => {
    const offset = target instanceof HTMLElement && target.dataset.key;
    if (offset) showRecord(lines[Number(offset) - start], Number(offset));
  };
  say('columns-cut', columns.size > MAX_COLUMNS ? `The first ${MAX_COLUMNS} columns. Open a record to see all its fields.` : '');
}

/** @param {string} json */
function drawCell(json) {
  if (json.startsWith('"')) return element('td', {}, shortened(JSON.parse(json)));
  const kind = json === 'null' ? 'null' : opens(json[0]) ? 'nested' : 'number';
  return element('td', { class: kind }, shortened(json));
}

/**
 * @param {string} line
 * @param {number} offset
 */
function showRecord(line, offset) {
  const isCut = line.length > MAX_RECORD_CHARS;
  say('record-title', `Offset ${figure(offset)}${isCut ? ': only its beginning. Download it for the rest.' : ''}`);
  say('record-text', isCut ? `${line.slice(0, 20_000)}…` : indented(line));
  /** @type {HTMLDialogElement} */ (byId('record')).showModal();
  byId('record-text').scrollTop = 0;
}

