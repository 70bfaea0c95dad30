// Builds and updates elements. Workers write much of what the page shows, so a string only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

/** Whatever is null, undefined or false is left out, so that a part can be written as `condition && part`. */
const isGiven = (value) => value !== null && value !== undefined && value !== false;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (isGiven(value)) setAttribute(element, name, value);
  }
  element.append(...children.flat(Infinity).filter(isGiven));
  return element;
}

function setAttribute(element, name, value) {
  // The content security policy refuses the attribute, and allows the property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Gives an element these children by changing only what differs, which keeps focus, scrolling and selected text.
 * An element with a `data-key` is never reused for another key, so the focus stays with it when a list is reordered.
 */
export function show(id, ...children) {
  const [parent, focused] = [byId(id), document.activeElement];
  patchChildren(parent, html("div", {}, children));
  if (document.activeElement === focused) return;
  // An element loses the focus when it is moved. If it has gone, the keyboard goes on from where it was.
  (focused.isConnected ? focused : parent.closest("[tabindex]"))?.focus({ preventScroll: true });
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchChildren(parent, model) {
  const unused = Map.groupBy(parent.childNodes, identity);
  const wanted = [...model.childNodes].map((node) => {
    const present = unused.get(identity(node))?.shift();
    if (present && !present.isEqualNode(node)) patch(present, node);
    return present ?? node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  wanted.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

function patch(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    // The reader, not the model, decides whether a <details> is open.
    if (!model.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) setAttribute(node, name, value);
  patchChildren(node, model);
}

/** Calls back with the value of `data-NAME` when an element that has it is clicked. `show` copies no listeners. */
export function onPick(name, callback) {
  document.addEventListener("click", ({ target }) => {
    const picked = target.closest(`[data-${name}]`);
    if (picked) callback(picked.getAttribute(`data-${name}`));
  });
}

// A long list is one stop for the Tab key, and the arrow keys go through its buttons.
document.addEventListener("keydown", (event) => {
  const list = event.target.closest(".arrows");
  if (!list || event.altKey || event.ctrlKey || event.metaKey) return;
  const buttons = [...list.querySelectorAll("button")];
  const at = buttons.indexOf(event.target);
  const sideways = list.scrollWidth > list.clientWidth ? {} : { ArrowRight: at + 1, ArrowLeft: at - 1 };
  const targets = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: buttons.length - 1, ...sideways };
  const next = buttons[targets[event.key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
});
