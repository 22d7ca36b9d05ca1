import pytest

from crawlframe.utils.misc import load_object
from tests.support.crawling import fetch

RULES = "\ufeffUser-agent: *\nDisallow: /staff\nCrawl-delay: 2\n"


@pytest.mark.parametrize("name", ["Protego", "Python", "Rerp"])
async def test_each_parser_keeps_a_crawl_from_what_is_forbidden(site, name):
    parser = f"crawlframe.robotstxt.{name}RobotParser"
    site["/robots.txt"], site["/tea"] = RULES, "tea"
    await fetch(site / "staff", site / "tea", ROBOTSTXT_OBEY=True, ROBOTSTXT_PARSER=parser)
    assert site.paths == ["/robots.txt", "/tea"]
    assert load_object(parser).from_crawler(None, RULES.encode()).crawl_delay(b"bot") == 2
