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


@pytest.mark.parametrize("name", ["Protego", "Python", "Rerp"])
def test_a_group_applies_only_if_it_names_the_whole_product_token(name):
    rules = b"User-agent: Tea\nAllow: /\nCrawl-delay: 9\n\nUser-agent: teapot\nDisallow: /pot\n\n"
    rules += b"User-agent: *\nDisallow: /all"
    parser = load_object(f"crawlframe.robotstxt.{name}RobotParser").from_crawler(None, rules)

    def forbidden(agent):
        return [path for path in ("/pot", "/all") if not parser.allowed(f"http://shop.test{path}", agent)]

    assert [forbidden(agent) for agent in ("tea/1.0", "teabot/1.0", b"Tea-Bot", "greentea", "TeaPot/2")] == [
        *([], ["/all"], ["/all"], ["/all"], ["/pot"])
    ]
    assert (parser.crawl_delay("tea"), parser.crawl_delay("teabot")) == (9, None)


def test_a_product_token_is_found_inside_a_browser_s_user_agent():
    rules = b"User-agent: tea\nDisallow: /\n\nUser-agent: teabot\nDisallow: /bot"
    parser = load_object("crawlframe.robotstxt.ProtegoRobotParser").from_crawler(None, rules)
    agent = "Mozilla/5.0 (compatible; TeaBot/1.0)"
    assert [parser.allowed(f"http://shop.test/{path}", agent) for path in ("bot", "jam")] == [False, True]
