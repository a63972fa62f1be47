// The address, `#STORE/PLACE?NAME=VALUE`, holds all that the page shows. Controls change it, and the page follows.

/** What an address says. An empty text is the default. */
export const NOWHERE = {
  store: '',
  /** `105`, `..104`, `start`, `end` or `live`. */
  place: '',
  q: '',
  since: '',
  until: '',
  /** `newest`. */
  order: '',
  /** `no`. */
  flatten: '',
  /** The offset of the record that is open. */
  record: '',
  /** A part of the names that are listed. */
  stores: '',
  /** The name after which the list begins. */
  after: '',
};

/** @typedef {typeof NOWHERE} Address */

/** @returns {Address} */
export function here() {
  const [, store, place = '', query] = location.hash.match(/^#?([^/?]*)(?:\/([^?]*))?(.*)$/) ?? [];
  const known = [...new URLSearchParams(query)].filter(([name]) => Object.hasOwn(NOWHERE, name));
  return { ...NOWHERE, ...Object.fromEntries(known), store: decoded(store), place: decoded(place).replace(/\/$/, '') };
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @param {Partial<Address>} changes */
export function linkTo(changes) {
  const { store, place, ...rest } = { ...here(), ...changes };
  const query = String(new URLSearchParams(Object.entries(rest).filter(([, value]) => value)));
  return `#${encodeURIComponent(store)}${place && `/${encodeURIComponent(place)}`}${query && `?${query}`}`;
}

/**
 * A link to a store with no search, or to none. The list stays as it is.
 * @param {string} store
 */
export const linkToStore = (store) => linkTo({ ...NOWHERE, store, stores: here().stores, after: here().after });

/**
 * @param {Partial<Address>} changes
 * @param {'pushState' | 'replaceState'} [how]
 */
export function go(changes, how = 'pushState') {
  const link = linkTo(changes);
  history[link === location.hash ? 'replaceState' : how](null, '', link);
  dispatchEvent(new Event('hashchange'));
}

/**
 * Reads an offset, also as the page writes them: `7,990`.
 * @param {string} text
 */
export const parseOffset = (text) => (/^\s*\d(,?\d){0,14}\s*$/.test(text) ? Number(text.replaceAll(',', '')) : null);
