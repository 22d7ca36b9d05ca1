"""Trees and CSS selectors beside real Chromium's, on seeded random markup."""

import json
import random
import subprocess

import pytest
from lxml import etree

from crawlframe import Selector
from crawlframe.sessions.browser.chromium import find_chromium

TAGS = """
    a b body br button caption col dd div dl dt font form h1 h2 head hr html i img input li main nobr object option p
    picture pre source span table tbody td template textarea th thead title tr ul wbr o:p x-y svg foreignObject math mi
""".split()  # noqa: SIM905
ATTRIBUTES = ["", "", "", " class=a", ' CLASS="a b"', " id=b", " rel=Next", " viewbox='0 1'", " @click=x", " required"]
ATTRIBUTES += [' title="<&amp;>\n"', ' a"b', " type=CheckBox checked", " href=/x", " /"]
TEXTS = ["tea", " ", "\n", "é&nbsp;&copy", "a < b", "\x0b", "&#13;", "<!-- a -- b -->", "<script>'<p>'</script>"]
# Unlike Chromium, we ignore the case of `rel` in SVG and MathML too.
SELECTORS = """
    body :not(.a, #b, p)
    body :is(div, p, td) > :where(.a, b i)
    body :not(:not(.a), div > *)
    body :nth-child(2 of .a, [id])
    body :nth-last-child(-n + 2 of :not(b, i))
    body :nth-child(odd of :is(p, .a))
    .a:nth-of-type(2n), [id]:last-of-type
    body :not(br, :only-of-type)
    body :has(> .a, + #b)
    body :has(:is(b, .a i))
    p:empty, [title=x], [id=B]
    :is([rel=next], [REL^=NE]):not(svg, svg *, math, math *)
    :any-link, input:required, input:checked
    svg[viewBox], foreignObject
    TABLE > tbody > tr
""".strip().splitlines()

# A template's content is made its children, as it is in our tree.
SCRIPT = """
const unfold = node => node.querySelectorAll("template").forEach(each => {
    if (each.content) { unfold(each.content); each.append(each.content); }
});
const shape = node => node.nodeType == Node.TEXT_NODE ? node.data
    : node.nodeType == Node.COMMENT_NODE ? [node.data]
    : [node.localName, [...node.attributes].map(each => [each.name, each.value]), [...node.childNodes].map(shape)];
const read = markup => {
    const page = new DOMParser().parseFromString(markup, "text/html");
    unfold(page);
    page.normalize();
    const all = [...page.querySelectorAll("*")];
    const matches = SELECTORS.map(css => [...page.querySelectorAll(css)].map(each => all.indexOf(each)));
    return [shape(page.documentElement), matches];
};
document.body.textContent = [...new TextEncoder().encode(JSON.stringify(PAGES.map(read)))]
    .map(byte => byte.toString(16).padStart(2, "0")).join("");
"""


def random_page(rng):
    def piece():
        tag = rng.choice(TAGS)
        return rng.choices([f"<{tag}{rng.choice(ATTRIBUTES)}>", f"</{tag}>", rng.choice(TEXTS)], [5, 2, 2])[0]

    return "<!doctype html>" + "".join(piece() for _ in range(rng.randint(1, 30))) + "."


def shape(element):
    if element.tag is etree.Comment:
        return [element.text]
    content = [element.text, *(part for child in element for part in (shape(child), child.tail))]
    return [element.tag, [list(pair) for pair in element.items()], [part for part in content if part]]


@pytest.fixture(scope="module")
def readings(tmp_path_factory):
    """Each page, with Chromium's tree of it and the places of the elements that each selector matches."""
    rng, folder = random.Random(1), tmp_path_factory.mktemp("chromium")
    pages = [random_page(rng) for _ in range(600)]
    data = f"const PAGES = {json.dumps(pages)}, SELECTORS = {json.dumps(SELECTORS)};"
    (folder / "read.js").write_text(data + SCRIPT)
    (folder / "read.html").write_text("<body><script src=read.js></script>")
    flags = ["--headless", "--no-sandbox", f"--user-data-dir={folder}/profile", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [find_chromium(None), *flags, "--dump-dom", (folder / "read.html").as_uri()]
    dumped = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    answers = json.loads(bytes.fromhex(dumped.partition("<body>")[2].partition("</body>")[0]))
    return list(zip(pages, answers, strict=True))


def test_the_tree_is_chromiums(readings):
    for markup, (tree, _) in readings:
        assert shape(Selector(text=markup).root) == tree, markup


def test_css_finds_what_chromium_finds(readings):
    matched = set()
    for markup, (_, matches) in readings:
        for css, places in zip(SELECTORS, matches, strict=True):
            page = Selector(text=markup)
            found = [each.root for each in page.css(css)]
            elements = list(page.root.iter(etree.Element))
            assert [elements.index(each) for each in found] == places, (css, markup)
            matched.update([css] if places else [])
    assert matched == set(SELECTORS)
