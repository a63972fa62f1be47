// Putting text and figures on the page. Nothing is ever parsed as markup.

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {...(Node | string)} children
 */
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/**
 * Shows the text, or hides the element if there is none.
 * @param {string} id
 * @param {string} text
 */
function say(id, text) {
  // A screen reader reads out each change, even to the same words.
  if (byId(id).textContent !== text) byId(id).textContent = text;
  byId(id).hidden = !text;
}

/**
 * Replaces what differs, and keeps the keyboard on the element with the same `data-key`.
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} children
 */
function redraw(parent, children) {
  const same = (/** @type {Node} */ child, /** @type {number} */ at) => child.isEqualNode(parent.children[at]);
  if (children.length === parent.children.length && children.every(same)) return;
  const focused = parent.contains(document.activeElement) ? document.activeElement?.getAttribute('data-key') : null;
  parent.replaceChildren(...children);
  if (!focused) return;
  const heir = parent.querySelector(`[data-key="${CSS.escape(focused)}"]`) ?? parent.parentElement;
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * Makes a button act while it is enabled.
 * @param {string} id
 * @param {() => void} action
 */
function onPress(id, action) {
  byId(id).addEventListener('click', () => byId(id).getAttribute('aria-disabled') === 'true' || action());
}

/**
 * @param {string} id
 * @param {() => void} action
 */
function onSubmit(id, action) {
  byId(id).addEventListener('submit', (event) => {
    event.preventDefault();
    action();
  });
}

/**
 * Unlike `disabled`, this leaves the keyboard's focus where it is.
 * @param {string} id
 * @param {boolean} enabled
 */
const enable = (id, enabled) => byId(id).setAttribute('aria-disabled', String(!enabled));

/** @param {number} number */
const figure = (number) => number.toLocaleString('en');

/** @param {number} count */
const countOfRecords = (count) => `${figure(count)} ${count === 1 ? 'record' : 'records'}`;

/** @param {number} bytes */
function size(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  const power = Math.floor(Math.log2(bytes || 1) / 10);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${units[power]}`;
}

