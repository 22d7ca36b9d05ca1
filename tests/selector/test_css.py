"""CSS beyond cssselect's, in both trees. test_chromium.py holds more of it to a browser's answers."""

import pytest
from cssselect import SelectorError

from crawlframe import Selector

SHELF = (
    '<ul><li class=ad>Ad</li><li class=tea lang=EN>Sencha</li><li title="a, b)">Jam</li><li class=tea>Assam</li></ul>'
)


@pytest.mark.usefixtures("either_tree")
@pytest.mark.parametrize(
    ("css", "found"),
    [
        ("li:not(.ad, [title='a, b)'])::text", ["Sencha", "Assam"]),
        ("li:not(.ad, :contains('Jam')):contains(ss) ::text", ["Assam"]),
        (":is(ul > .tea, p):nth-child(2 of .tea)::text", ["Assam"]),
        (".tea:nth-of-type(2)::attr(lang)", ["EN"]),
        (".tea:last-of-type::text, .ad:not(p, b)::text", ["Ad", "Assam"]),
        ("[lang=en]::text", ["Sencha"]),
        ("[lang=en s], [class=TEA]", []),
    ],
)
def test_selectors_4_work_beside_parsels_own(css, found):
    assert Selector(text=SHELF).css(css).getall() == found


@pytest.mark.parametrize(
    "css", ["li:not(.a,", "li:not(.a,)", "li:nothing", "li:nth-child(x of b)", "li:part(0)", "li:is(a b))", "li::x(a)"]
)
def test_a_faulty_selector_is_reported(css):
    with pytest.raises(SelectorError):
        Selector(text=SHELF).css(css)


def test_xml_keeps_its_case():
    assert not Selector(text='<a rel="Next"/>', type="xml").css("[rel=next]")
