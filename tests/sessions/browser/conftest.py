import pytest
import pytest_twisted

from tests.sessions.browser.support import KINDS, OpenCrawl
from tests.support.tls import trust


def _open_crawl(kind):
    @pytest_twisted.async_yield_fixture(scope="module", name=kind)
    async def fixture(tmp_path_factory):
        with pytest.MonkeyPatch.context() as patch:
            trust(tmp_path_factory, patch)
            async with OpenCrawl(KINDS[kind](max_pages=2)) as crawl:
                patch.undo()
                yield crawl

    return fixture


playwright, selenium = map(_open_crawl, KINDS)


@pytest.fixture(params=list(KINDS))
def either(request, playwright, selenium):
    return {"playwright": playwright, "selenium": selenium}[request.param]
