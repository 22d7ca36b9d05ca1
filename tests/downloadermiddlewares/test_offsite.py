"""Bad entries in `allowed_domains`."""

import pytest

from crawlframe import Request
from tests.support.crawling import Yielder, crawl


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname in ("WARNING", "ERROR")]


@pytest.mark.parametrize("kind", [list, set])
async def test_a_long_list_of_urls_gets_a_few_warnings_and_a_count(site, caplog, kind):
    domains = kind([*(f"https://shop{number}.test/" for number in range(1500)), "127.0.0.1"])
    await crawl(Yielder, outputs=[Request(site.url)], allowed_domains=domains)
    *named, rest = warnings(caplog)
    assert (len(named), rest) == (3, "1,497 more entries of allowed_domains are no host names, and are ignored.")
    assert len(site.hits) == 1


async def test_a_list_that_grows_is_not_warned_about_again_and_again(caplog):
    class Growing(Yielder):
        async def start(self):
            for number in range(20):
                self.allowed_domains.append(f"shop.test:{number}")
                yield Request("http://other.test/", meta={"is_start_request": False})

    await crawl(Growing, allowed_domains=["*.shop.test"])
    faults = [each for each in warnings(caplog) if "is ignored" in each]
    assert (len(faults), len(set(faults))) == (4, 4)


@pytest.mark.parametrize("entry", [float("nan"), b"shop.test", ["shop.test"], "é" * 70 + ".test", "é[.test", "é:x"])
async def test_an_entry_that_is_no_name_spoils_no_other(site, other_site, caplog, entry):
    outputs = [Request(site.url), Request(other_site.url)]
    await crawl(Yielder, outputs=outputs, allowed_domains=[entry, "127.0.0.1"])
    assert (len(site.hits), other_site.hits) == (1, [])
    assert "ERROR" not in caplog.text
