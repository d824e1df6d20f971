// Describing elements, and bringing the document into line with a description. Strings only ever
// become text nodes and attribute values, so nothing that users wrote can become markup.

/**
 * @typedef {Record<string, any>} Attributes `on...` are listeners, `style` is an object, and a change of
 *   `key` makes a new element. What is false or absent is left out.
 * @typedef {{ tag: string, attributes: Attributes, children: Leaf[] }} Description
 * @typedef {Description | Element | string} Leaf An element is put in as it is, and left to its owner.
 * @typedef {Leaf | number | boolean | null | undefined | Children} Child
 * @typedef {{ [index: number]: Child, length: number }} Children
 */

const SVG = "http://www.w3.org/2000/svg";

/** What each node was last made to be. @type {WeakMap<Node, Leaf>} */
const drawn = new WeakMap();

/**
 * @param {string} selector A tag with any classes, such as `div.card.wide`.
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 * @returns {Description}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, attributes.class].filter(Boolean).join(" ");
  return { tag, attributes: { ...attributes, class: names || undefined }, children: leaves(children) };
}

/**
 * Changes only what differs, so that focus, selections and scrolling survive.
 * @param {Element} parent
 * @param {Child} content
 */
export function render(parent, content) {
  patchChildren(parent, leaves(content));
}

/**
 * What is absent becomes empty text, so that its coming and going does not move its neighbours.
 * @param {Child} child
 * @returns {Leaf[]}
 */
function leaves(child) {
  if (Array.isArray(child)) return child.flatMap(leaves);
  if (child == null || typeof child === "boolean") return [""];
  return [typeof child === "number" ? String(child) : /** @type {Leaf} */ (child)];
}

/** @param {Element} parent @param {Leaf[]} children */
function patchChildren(parent, children) {
  const keyed = new Map([...parent.children].map((node) => [keyOf(drawn.get(node)), node]));
  const wanted = new Set(children.map(keyOf));
  for (const [key, node] of keyed) if (key !== undefined && !wanted.has(key)) node.remove();

  /** @type {Node | null} */
  let next = parent.firstChild;
  for (const leaf of children) {
    const key = keyOf(leaf);
    const atHand = next && keyOf(drawn.get(next)) === undefined ? next : null;
    const node = patch(key === undefined ? atHand : keyed.get(key), leaf, parent);
    if (node !== next) parent.insertBefore(node, next);
    if (key === undefined && atHand && atHand !== node) parent.removeChild(atHand);
    next = node.nextSibling;
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    parent.removeChild(surplus);
  }
}

/** @param {Leaf | undefined} leaf @returns {unknown} */
function keyOf(leaf) {
  return leaf instanceof Element ? leaf : typeof leaf === "object" ? leaf.attributes.key : undefined;
}

/**
 * Returns `node` made to be `leaf`, or a new one if it cannot be.
 * @param {Node | null | undefined} node @param {Leaf} leaf @param {Element} parent
 * @returns {Node}
 */
function patch(node, leaf, parent) {
  if (typeof leaf === "string") {
    if (!(node instanceof Text)) return new Text(leaf);
    if (node.data !== leaf) node.data = leaf;
    return node;
  }
  if (leaf instanceof Element) {
    drawn.set(leaf, leaf);
    return leaf;
  }
  const old = /** @type {Description | undefined} */ (node && drawn.get(node));
  const isReused = old?.tag === leaf.tag;
  const element = /** @type {HTMLElement} */ (isReused ? node : create(leaf.tag, parent));
  // The children come first, since a select takes no value that it has no option for.
  patchChildren(element, leaf.children);
  patchAttributes(element, isReused ? old.attributes : {}, leaf.attributes);
  drawn.set(element, leaf);
  return element;
}

/** @param {string} tag @param {Element} parent */
function create(tag, parent) {
  const isSvg = tag === "svg" || parent instanceof SVGElement;
  return isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

/** @param {HTMLElement} element @param {Attributes} before @param {Attributes} after */
function patchAttributes(element, before, after) {
  for (const name of Object.keys({ ...before, ...after })) {
    const value = after[name];
    if (name === "key" || (value === before[name] && element.localName !== "select")) continue;
    if (name === "style") patchStyle(element.style, before.style ?? {}, value ?? {});
    else if (name === "value" && Reflect.get(element, name) === value) continue;
    else if (name === "value") Reflect.set(element, name, value ?? "");
    else if (name.startsWith("on")) Reflect.set(element, name, value ? withoutResult(value) : null);
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

/** A listener that returned false would cancel its event. @param {EventListener} listener @returns {EventListener} */
const withoutResult = (listener) => (event) => void listener(event);

/** @param {CSSStyleDeclaration} style @param {Attributes} before @param {Attributes} after */
function patchStyle(style, before, after) {
  for (const name of Object.keys({ ...before, ...after })) {
    if (before[name] !== after[name]) style.setProperty(name, after[name] ?? null);
  }
}
