// Fills an article's side panel after the page has loaded, so that only a browser sees it.
const panel = document.getElementById("panel");

function add(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

fetch(panel.dataset.url)
  .then((response) => response.json())
  .then((found) => {
    add(panel, "span", { className: "likes", textContent: found.likes });
    const searches = add(panel, "ul", { className: "searches" });
    found.searches.forEach((words) => add(searches, "li", { textContent: words }));
    const alsoLiked = add(panel, "ul", { className: "also-liked" });
    found.also_liked.forEach((each) => add(add(alsoLiked, "li"), "a", { href: each.url, textContent: each.title }));
  });
