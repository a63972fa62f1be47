// Takes a record apart as text. `JSON.parse` would round long numbers, reorder keys and drop repeats.

/** @typedef {{name: string, parent: string, rank: number, json: string}} Cell Its rank is its place in its top-level field. */

/** A longer record is shown only by its beginning. */
export const MAX_RECORD_CHARS = 1 << 20;

/** An array with more values stays one cell. */
const MAX_ARRAY_CELLS = 8;

const MAX_INDENT = 24;

/** The server has checked each record, so this need only find where a token ends. */
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;

/** @param {string} piece */
export const opens = (piece) => piece === '{' || piece === '[';

/** @param {string} piece */
const closes = (piece) => piece === '}' || piece === ']';

/**
 * A record's values in order. Flattened, `{"a":{"b":1}}` has one, named `b` with the parent `a.`.
 * @param {string} line
 * @param {boolean} flatten
 * @param {number} most How many top-level fields to give, and how many values of each.
 */
export function cellsOf(line, flatten, most) {
  const pieces = line.match(JSON_TOKEN) ?? [''];
  /** @type {Cell[]} */
  const cells = [];
  let [at, rank] = [0, 0];

  /** @param {string} parent */
  function takeChildren(parent) {
    const isObject = pieces[at++] === '{';
    for (let index = 0; !closes(pieces[at]) && (parent || index < most); index++) {
      const name = isObject ? JSON.parse(pieces[at]) : String(index);
      if (isObject) at += 2;
      if (!parent) rank = 0;
      if (flatten && opens(pieces[at]) && !closes(pieces[at + 1]) && !isLongArray()) takeChildren(`${parent}${name}.`);
      else if (rank < most) cells.push({ name, parent, rank: rank++, json: takeValue() });
      else takeValue();
      if (pieces[at] === ',') at++;
    }
    at++;
  }

  function isLongArray() {
    if (pieces[at] !== '[') return false;
    let values = 1;
    for (let next = at + 1, depth = 1; depth > 0 && values <= MAX_ARRAY_CELLS; next++) {
      depth += Number(opens(pieces[next])) - Number(closes(pieces[next]));
      if (pieces[next] === ',') values++;
    }
    return values > MAX_ARRAY_CELLS;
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
 * The record with one value on each line.
 * @param {string} line
 * @param {boolean} escaped Whether strings stay as they were typed, like all other values.
 */
export function indented(line, escaped) {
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
    if (piece.startsWith('"') && !escaped) return `"${JSON.parse(piece).replace(/\r?\n/g, `${newline()}  `)}"`;
    return piece === ':' ? ': ' : piece;
  });
  return spaced.join('');
}
