from difflib import get_close_matches

from hypothesis import given
from hypothesis import strategies as st

from crawlframe.settings.spelling import nearest

NAMES = st.text("abcde_", max_size=8)


@given(NAMES, NAMES, st.sampled_from([0.6, 0.75, 0.8, 0.86, 1]))
def test_the_shortcut_rules_out_no_name_that_difflib_finds(start, other, cutoff):
    for name, known in ((start, other), (start + other, start + other[1:]), (start + other, other + start)):
        assert [nearest(name, [known], cutoff)] == (get_close_matches(name, [known], cutoff=cutoff) or [None])
