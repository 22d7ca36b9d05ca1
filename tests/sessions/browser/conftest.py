import pytest
import pytest_twisted

from tests.sessions.browser.support import KINDS, OpenCrawl


def _open_crawl(kind):
    @pytest_twisted.async_yield_fixture(scope="module", name=kind)
    async def fixture():
        async with OpenCrawl(KINDS[kind](max_pages=2)) as crawl:
            yield crawl

    return fixture


playwright, selenium = map(_open_crawl, KINDS)


@pytest.fixture(params=list(KINDS))
def either(request, playwright, selenium):
    return {"playwright": playwright, "selenium": selenium}[request.param]
