// Brings elements up to date with a newer copy by changing only what differs. The focus, the selection, scroll
// positions and unfolded `details` therefore stay as they are.
//
// The content of a `data-static` element never changes while its id stays. A `data-local` element is the script's own.

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */

/**
 * @typedef {object} Rules
 * @property {(element: Element) => boolean} [isFrozen] Whether an element is to be left exactly as it is.
 * @property {(control: Control) => boolean} [keepsValue] Whether a control keeps what has been typed into it.
 */

/** @typedef {Rules & {byId: Map<string, Element>}} Pass */

/** @param {unknown} node @returns {node is Control} */
export const isControl = (node) =>
  node instanceof HTMLInputElement || node instanceof HTMLTextAreaElement || node instanceof HTMLSelectElement;

/** A form's `id` property is hidden by a field of that name. @param {Node} node @returns {string} */
const idOf = (node) => (node instanceof Element && node.getAttribute("id")) || "";

/** @param {Node} node @returns {boolean} */
const isLocal = (node) => node instanceof Element && node.hasAttribute("data-local");

/** Nodes that have no id are matched, in their order, with those of the same shape. @param {Node} node @returns {string} */
function shapeOf(node) {
  if (node instanceof HTMLDivElement) return `DIV ${node.classList[0]} ${node.dataset.label}`;
  return isControl(node) ? `${node.tagName} ${node.name}` : node.nodeName;
}

/** @param {Element} old @param {Element} fresh @param {Rules} [rules] @returns {void} */
export function morph(old, fresh, rules = {}) {
  const byId = new Map([...old.querySelectorAll("[id]")].map((element) => [idOf(element), element]));
  update(old, fresh, { ...rules, byId });
}

/** @param {Element} old @param {Element} fresh @param {Pass} pass @returns {void} */
function update(old, fresh, pass) {
  if (old.hasAttribute("data-static") || pass.isFrozen?.(old)) return;
  const value = isControl(old) && isControl(fresh) ? (pass.keepsValue?.(old) ? old : fresh) : null;
  const text = value?.value ?? "";
  const isChecked = value instanceof HTMLInputElement && value.checked;
  updateAttributes(old, fresh);
  updateChildren(old, fresh, pass);
  if (old instanceof HTMLInputElement && old.type === "checkbox") old.checked = isChecked;
  else if (isControl(old) && old.value !== text) old.value = text;
}

/** @param {Element} old @param {Element} fresh @returns {void} */
function updateAttributes(old, fresh) {
  const isOpen = old.hasAttribute("open") || (fresh.hasAttribute("data-open") && !old.hasAttribute("data-open"));
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = name === "open" ? (isOpen ? "" : null) : fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
}

/** @param {Element} old @param {Element} fresh @param {Pass} pass @returns {void} */
function updateChildren(old, fresh, pass) {
  const wanted = [...fresh.childNodes];
  const unnamed = Map.groupBy([...old.childNodes].filter((node) => !idOf(node) && !isLocal(node)).reverse(), shapeOf);
  const matches = wanted.map((node) => {
    const match = idOf(node) ? pass.byId.get(idOf(node)) : unnamed.get(shapeOf(node))?.pop();
    pass.byId.delete(idOf(node));
    return match?.nodeName === node.nodeName ? match : undefined;
  });
  const kept = new Set(matches);
  for (const node of [...old.childNodes]) if (!kept.has(node) && !isLocal(node)) node.remove();

  let next = old.firstChild;
  wanted.forEach((node, index) => {
    while (next && isLocal(next)) next = next.nextSibling;
    const placed = matches[index] ?? startOf(node);
    if (placed === next) next = next.nextSibling;
    else old.insertBefore(placed, next);
    if (placed === node) return;
    if (placed instanceof Element && node instanceof Element) update(placed, node, pass);
    else if (placed.nodeValue !== node.nodeValue) placed.nodeValue = node.nodeValue;
    // An element further down may have taken the next node from here.
    if (next && next.parentNode !== old) next = placed.nextSibling;
  });
}

/**
 * Gives the node to put in for a new one. The server leaves out the content of a static element that the page has, so
 * whatever holds one starts empty, and is filled with the elements that are there already.
 * @param {Node} node @returns {Node}
 */
function startOf(node) {
  return node instanceof Element && node.querySelector("[data-static]") ? node.cloneNode(false) : node;
}
