// Making elements. A string only ever becomes a text node, so scraped text cannot turn into markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Screen readers announce a live region whenever it is written, even with the same text.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// An element for text in any language, which sets its own direction.
export const text = (tag, words, attributes = {}) => html(tag, { dir: "auto", ...attributes }, words);

// Make a node's children like `wanted`. What is the same stays in place, and so does a selection in it.
export function fill(node, wanted) {
  const present = [...node.childNodes];
  wanted.forEach((child, at) => {
    const old = present[at];
    if (!old) node.append(child.cloneNode(true));
    else if (old.isEqualNode(child)) return;
    else if (old.cloneNode().isEqualNode(child.cloneNode())) fill(old, [...child.childNodes]);
    else old.replaceWith(child.cloneNode(true));
  });
  for (const old of present.slice(wanted.length)) old.remove();
}
