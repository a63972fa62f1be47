// The search box and the time range.

import { go, here } from './address.js';
import { Refusal } from './api.js';
import { byId, field, onPress, onSubmit } from './dom.js';
import { parseTime, shortTime } from './words.js';

/** @import { Address } from './address.js' */
/** @import { Query } from './api.js' */

const TIME_FIELDS = /** @type {const} */ (['since', 'until']);
const TIME_FORMS = 'Write a time as 2026-12-25 14:02, or as an age such as 15m.';

/** A name, in quotes or not, and the beginning of an operator. The server reads the rest. */
const CONDITION = /^("(\\.|[^"\\])*"\s*!?|[^"=<>~][^=<>~]*)[=<>~]/;

/**
 * What a read needs to give the records that the address searches for. It is empty if that is all of them.
 * @param {Address} address
 * @throws {Refusal} If it is no search that the server could run.
 */
export function searchOf(address) {
  const refuse = (/** @type {string} */ message) => new Refusal({ type: 'invalid_input', message });
  /** @type {Query} */
  const search = {};
  const terms = termsOf(address.q);
  const conditions = terms.filter((term) => CONDITION.test(term));
  const texts = terms.filter((term) => !CONDITION.test(term)).map(unquoted).filter(Boolean);
  if (texts.length > 1) throw refuse('A search takes one text. Write the others as conditions, such as message~timeout.');
  if (conditions.length > 0) search.where = conditions;
  if (texts.length > 0) Object.assign(search, { grep: texts[0], ignore_case: true });
  for (const name of TIME_FIELDS.filter((each) => address[each])) {
    search[name] = instantOf(address[name]);
    if (!search[name]) throw refuse(`${address[name]} is not a time. ${TIME_FORMS}`);
  }
  return search;
}

/**
 * The parts between each `&&` that is outside quotes.
 * @param {string} text
 */
function termsOf(text) {
  const terms = [''];
  for (const [piece] of text.matchAll(/"(\\.|[^"\\])*"|&&|./gs)) {
    if (piece === '&&') terms.push('');
    else terms[terms.length - 1] += piece;
  }
  return terms.map((term) => term.trim());
}

/** @param {string} text */
const unquoted = (text) => (/^".*"$/s.test(text) ? text.slice(1, -1).replace(/\\(["\\])/g, '$1') : text);

/**
 * A time in UTC, so that a link means the same later and elsewhere. Nothing if it is no time.
 * @param {string} text
 */
function instantOf(text) {
  const time = parseTime(text);
  return new Date(Math.max(time, 0)).toJSON() ?? '';
}

/** @param {string} text */
const asTyped = (text) => shortTime(parseTime(text)) || text;

/** @param {Address} address */
export function drawSearch(address) {
  field('q').value = address.q;
  for (const name of TIME_FIELDS) {
    field(name).value = field(name).defaultValue = asTyped(address[name]);
    field(name).setCustomValidity('');
  }
  byId('period').classList.toggle('tool', !address.since && !address.until);
  byId('clear').hidden = !address.q && !address.since && !address.until;
}

for (const name of TIME_FIELDS) {
  field(name).addEventListener('input', () => {
    const text = field(name).value.trim();
    field(name).setCustomValidity(!text || instantOf(text) ? '' : TIME_FORMS);
  });
}

onSubmit('search', () => {
  // A time that was not touched is not read again: when clocks go back, its text means two.
  const [since, until] = TIME_FIELDS.map((name) =>
    field(name).value === field(name).defaultValue ? here()[name] : instantOf(field(name).value.trim()),
  );
  go({ q: field('q').value.trim(), since, until, place: here().place === 'live' ? 'live' : '' });
});
onPress('clear', () => {
  go({ q: '', since: '', until: '', place: here().place === 'live' ? 'live' : '' });
  field('q').focus();
});
