// Returns the page's URL, its encoding and its HTML. What an open shadow root holds follows its host's own children.
(() => {
  // The ancestors of shadow roots and their slots are written out here, and all else by the browser.
  const opened = new Set();
  const findHosts = (root) => {
    for (const element of root.querySelectorAll("*")) {
      if (element.shadowRoot || (root !== document && element.matches("slot, style"))) {
        for (let node = element; node && !opened.has(node); node = node.parentNode ?? node.host) opened.add(node);
      }
      if (element.shadowRoot) findHosts(element.shadowRoot);
    }
  };
  findHosts(document);

  // A copy in this document loads nothing and runs none of the page's code.
  const inert = document.implementation.createHTMLDocument("");
  const children = (node) => (node ? Array.from(node.childNodes, html).join("") : "");
  const html = (node) => {
    if (node.nodeType !== Node.ELEMENT_NODE) return new XMLSerializer().serializeToString(node);
    if (!opened.has(node)) return node.outerHTML;
    // A shadow root's style is not for the page, and a slot that the host fills does not show its own content.
    if (node.matches("style") || node.assignedNodes?.().length) return "";
    const empty = inert.importNode(node, false).outerHTML;
    const end = empty.lastIndexOf("</");
    return empty.slice(0, end) + children(node) + children(node.shadowRoot) + empty.slice(end);
  };
  return { url: document.URL, encoding: document.characterSet, html: children(document) };
})();
