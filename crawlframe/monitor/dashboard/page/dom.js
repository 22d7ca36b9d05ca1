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
