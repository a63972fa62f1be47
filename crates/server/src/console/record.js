// Takes a record apart as text. `JSON.parse` would round long numbers, reorder keys and drop repeats.

/** @typedef {{name: string, parent: string, json: string}} Cell */

/** A longer record is shown only by its beginning. */
const MAX_RECORD_CHARS = 1 << 20;

const MAX_INDENT = 24;

/** The server has checked each record, so this need only find where a token ends. */
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;

/** @param {string} piece */
const opens = (piece) => piece === '{' || piece === '[';

/** @param {string} piece */
const closes = (piece) => piece === '}' || piece === ']';

/**
 * A record's values in order. Flattened, `{"a":{"b":1}}` has one, named `b` with the parent `a.`.
 * @param {string} line
 * @param {boolean} flatten
 * @param {number} most
 */
function cellsOf(line, flatten, most) {
  const pieces = line.match(JSON_TOKEN) ?? [''];
  /** @type {Cell[]} */
  const cells = [];
  let at = 0;

  /** @param {string} parent */
  function takeChildren(parent) {
    const isObject = pieces[at++] === '{';
    for (let index = 0; !closes(pieces[at]) && cells.length < most; index++) {
      const name = isObject ? JSON.parse(pieces[at]) : String(index);
      if (isObject) at += 2;
      if (flatten && opens(pieces[at]) && !closes(pieces[at + 1])) takeChildren(`${parent}${name}.`);
      else cells.push({ name, parent, json: takeValue() });
      if (pieces[at] === ',') at++;
    }
    at++;
  }

  function takeValue() {
    const start = at;
    let depth = 0;
    do {
      depth += Number(opens(pieces[at])) - Number(closes(pieces[at]));
      at++;
    } while (depth > 0);
    return pieces.slice(start, at).join('');
  }

  takeChildren('');
  return cells;
}

/**
 * The record with one value on each line, and each as it was typed.
 * @param {string} line
 */
function indented(line) {
  let depth = 0;
  const newline = () => `\n${'  '.repeat(Math.min(depth, MAX_INDENT))}`;
  const pieces = [...(line.match(JSON_TOKEN) ?? [])];
  const spaced = pieces.map((piece, at) => {
    if (opens(piece) && !closes(pieces[at + 1])) {
      depth++;
      return piece + newline();
    }
    if (closes(piece) && !opens(pieces[at - 1])) {
      depth--;
      return newline() + piece;
    }
    if (piece === ',') return piece + newline();
    return piece === ':' ? ': ' : piece;
  });
  return spaced.join('');
}

