"""A capability holds only for the code that declared it."""

import functools

import pytest

from crawlframe._internal.capabilities import Capability
from crawlframe.spidermiddlewares.base import BaseSpiderMiddleware
from tests.support.crawling import Follower, crawl


@pytest.mark.parametrize("inherited", [True, False])
def test_an_override_or_a_patch_voids_the_promise_for_that_method(inherited):
    capability = Capability(inherited=inherited)

    @capability("pour", "stir")
    class Pot:
        def pour(self): ...
        def stir(self): ...

    class Same(Pot): ...

    class Other(Pot):
        def stir(self): ...

    patched, borrowing = Pot(), Pot()
    patched.pour, borrowing.pour = print, Other().pour
    holds = capability.holds_for
    assert [holds(each) for each in (Pot, Pot(), Same(), Other())] == [True, True, inherited, False]
    assert [holds(each) for each in (patched, borrowing, None)] == [False, False, False]
    assert (holds(Other(), "pour"), holds(patched, "stir"), holds(Pot(), "__init__")) == (inherited, True, False)


async def test_a_hook_that_wraps_a_built_in_one_is_called(site):
    seen = []

    class Counting(BaseSpiderMiddleware):
        @functools.wraps(BaseSpiderMiddleware.process_spider_output)
        def process_spider_output(self, response, result, spider=None):
            seen.append(response.url)
            return super().process_spider_output(response, result)

    site["/"] = "tea"
    await crawl(Follower, {"SPIDER_MIDDLEWARES": {Counting: 500}}, start_urls=[site / ""])
    assert seen == [site / ""]
