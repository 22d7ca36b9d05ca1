import re

from hypothesis import given
from hypothesis import strategies as st

from crawlframe.site.chunks import chunks_of


def test_each_heading_has_a_chunk_with_its_path():
    markdown = "Intro\n\n# Tea\n\n## [`a_b`](http://x/) c\\_d\n\nOne\n\n```\n# no\n\n## heading\n```\n\n## Jam\n\nTwo"
    assert list(chunks_of(markdown, 500)) == [
        ([], "Intro"),
        (["Tea", "a_b c_d"], "# Tea\n\n## [`a_b`](http://x/) c\\_d\n\nOne\n\n```\n# no\n\n## heading\n```"),
        (["Tea", "Jam"], "## Jam\n\nTwo"),
    ]


TEXT = st.text("ab ", min_size=1, max_size=150).map(lambda text: f"a{text}")
CODE = st.lists(TEXT | st.just(""), max_size=8).map(lambda lines: "\n".join(["```", *lines, "```"]))
BLOCKS = st.lists(TEXT | CODE | TEXT.map("## {}".format), max_size=8)


@given(BLOCKS, st.integers(50, 200))
def test_chunks_fit_lose_nothing_and_close_their_code(blocks, size):
    chunks = [chunk.markdown for chunk in chunks_of("\n\n".join(blocks), size)]
    assert all(len(chunk) <= size and chunk.count("```") % 2 == 0 for chunk in chunks)
    assert re.sub(r"[\s`]", "", "".join(chunks)) == re.sub(r"[\s`]", "", "".join(blocks))
