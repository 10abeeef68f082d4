// Makes and updates elements. Text reaches the page only as text nodes and attributes, never as markup.

const LONGEST_PRESS_MS = 3000;
let pressedUntil = 0;

export const byId = (id) => document.getElementById(id);
export const themed = (name) => getComputedStyle(document.body).getPropertyValue(name);

// The second argument is a class, or an object of attributes. Children that are false, null or empty are left out.
export function element(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filled(made, attributes, children) {
  const named = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(named)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

// Gives an element new children, but keeps the nodes that it can, so that a refresh disturbs no focus or selection.
// A child is matched by its `data-key`, or else by its place among those that have none.
export function update(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, element("div", "", ...children));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // its row has moved
}

function keyed(parent) {
  let place = 0;
  return [...parent.childNodes].map((node) => [`${node.nodeName} ${node.dataset?.key ?? `#${place++}`}`, node]);
}

function patchChildren(parent, wanted) {
  const old = new Map(keyed(parent));
  const nodes = keyed(wanted).map(([key, node]) => (old.has(key) ? patch(old.get(key), node) : node));
  const kept = new Set(nodes);
  for (const node of old.values()) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return node;
  if (node instanceof Text) return Object.assign(node, { data: wanted.data });
  for (const name of node.getAttributeNames()) if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) node.setAttribute(name, value);
  patchChildren(node, wanted);
  return node;
}

// Waits for a click or a tap to end, so that no row moves from under it.
export async function released() {
  while (performance.now() < pressedUntil) await new Promise((resolve) => setTimeout(resolve, 50));
}

const holdFor = (ms) => () => (pressedUntil = performance.now() + ms);
addEventListener("pointerdown", holdFor(LONGEST_PRESS_MS));
addEventListener("pointerup", holdFor(100));
addEventListener("pointercancel", holdFor(0));
