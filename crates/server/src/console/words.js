// Figures and times as a person reads and types them. Times are in the browser's zone.

const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** @param {number} number */
export const figure = (number) => number.toLocaleString('en');

/** @param {number} count */
export const countOfRecords = (count) => `${figure(count)} ${count === 1 ? 'record' : 'records'}`;

/** @param {number} bytes */
export function size(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  const power = Math.floor(Math.log2(bytes || 1) / 10);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${units[power]}`;
}

/**
 * As the configuration file writes it, such as `90m`.
 * @param {number} ms
 */
export function duration(ms) {
  const [unit, length] = Object.entries(UNIT_MS).find(([, each]) => ms % each === 0) ?? ['ms', 1];
  return `${ms / length}${unit}`;
}

/**
 * Such as `2026-12-25 14:02:03.120`, or nothing for a time that no calendar has.
 * @param {number} ms
 */
export function fullTime(ms) {
  const shifted = new Date(ms - new Date(ms).getTimezoneOffset() * UNIT_MS.m);
  return shifted.toJSON()?.replace('T', ' ').replace('Z', '') ?? '';
}

/**
 * The same, without seconds and milliseconds that are zero.
 * @param {number} ms
 */
export const shortTime = (ms) => fullTime(ms).replace(/(:00)?\.000$/, '');

/**
 * Reads an age such as `2h30m`, or a date with or without a time and a zone.
 * @param {string} text
 * @returns {number} Milliseconds since 1970, or NaN.
 */
export function parseTime(text) {
  if (/^(\d{1,6}(ms|[dhms]) ?)+$/.test(text)) {
    const parts = [...text.matchAll(/(\d+)(ms|[dhms])/g)];
    return parts.reduce((time, [, count, unit]) => time - Number(count) * UNIT_MS[/** @type {keyof UNIT_MS} */ (unit)], Date.now());
  }
  const [, day, clock = '00:00'] = text.match(/^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d\S*))?$/) ?? [];
  // `Date` would take 30 February for a day in March.
  return day && new Date(day).toJSON()?.startsWith(day) ? Date.parse(`${day}T${clock}`) : NaN;
}
