// Building and updating elements. A string only ever becomes a text node or an attribute's value.

const SVG_TAGS = new Set(["svg", "path"]);

/** `h("a.chip.page", {href}, "text", child)`. Absent children and attributes are left out. */
export function h(selector, ...contents) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = contents[0]?.constructor === Object ? contents.shift() : {};
  element.properties = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function" || value?.constructor === Object) {
      element.properties[name] = value;
    } else if (name === "class") {
      if (value) element.classList.add(value);
    } else if (isPresent(value)) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  applyProperties(element, element.properties);
  element.append(...contents.flat(Infinity).filter(isPresent));
  return element;
}

/** Make `parent` hold `children`, touching only what differs, so the reader keeps their place. */
export function update(parent, ...children) {
  const focused = document.activeElement;
  const around = [];
  for (let at = focused; at && parent.contains(at); at = at.parentElement) around.push(at);
  patchChildren(parent, [...h("div", children).childNodes]);
  if (!around.length || focused === document.activeElement) return;
  // If it has gone, as Pause does for Resume, the nearest button takes over.
  const heirs = around
    .filter((each) => each.isConnected)
    .map((each) => each.querySelector("button"));
  (focused.isConnected ? focused : heirs.find(Boolean))?.focus({ preventScroll: true });
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

function applyProperties(element, { style, ...others }) {
  Object.assign(element, others);
  // The page's policy forbids the style attribute, but not this.
  if (style) Object.assign(element.style, style);
}

function identity(node) {
  return `${node.nodeName} ${node.dataset?.key ?? ""}`;
}

function patchChildren(parent, wanted) {
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.has(identity(node))) spare.set(identity(node), []);
    spare.get(identity(node)).push(node);
  }
  const nodes = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    return old ? patch(old, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, at) => {
    if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
  });
}

function patch(old, wanted) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    if (name === "open" || name === "style") continue; // the reader's, and a property
    const value = wanted.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  for (const name of Object.keys(old.properties)) old[name] = null;
  applyProperties(old, (old.properties = wanted.properties));
  if (!old.drawsItself) patchChildren(old, [...wanted.childNodes]);
  return old;
}
