"""Spider contracts, and the command `check`."""

import unittest
from types import MethodType

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Request, Spider
from crawlframe.contracts import Contract, ContractsManager, default
from crawlframe.http import Response
from tests.support.cli import refusal
from tests.support.site import links

BUILT_IN = [each for name, each in vars(default).items() if name.endswith("Contract") and each is not Contract]


@pytest.fixture
def shop(cli, site):
    site["/"] = links("a", "b")
    cli.add_scrapy_project()
    return cli


def test_contracts_that_hold_pass_and_nothing_is_followed_or_written(shop, site):
    shop.write("shop/settings.py", shop.read("shop/settings.py") + "import os\nSEEN = os.environ['SCRAPY_CHECK']\n")
    shop.add_settings(FEEDS={"items.json": {}})
    shop.spider(f'''
        async def parse(self, response, shelf):
            """Read a shelf.

            @url {site.url}
            @method POST
            @body a=1  b=2
            @header X-One first value
            @header X-Two second
            @cookie jar full
            @meta {{"n": 1}}
            @cb_kwargs {{"shelf": 3}}
            @returns requests 2 2
            @returns item
            @scrapes green-true-4
            """
            yield {{f"{{self.kind}}-{{self.settings['SEEN']}}-{{shelf + response.meta['n']}}": 1}}
            for request in response.follow_all(css="a"):
                yield request

        def helper(self, x):
            """@param x: not a contract"""
    ''')
    assert shop("check", "-l").stdout == "tea\n  * parse\n"
    done = shop("check", "-a", "kind=green")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "OK")
    assert "Ran 3 contracts" in done.stderr
    [hit] = site.hits
    assert (hit.method, hit.body, hit.headers["Cookie"]) == ("POST", b"a=1  b=2", "jar=full")
    assert (hit.headers["X-One"], hit.headers["X-Two"]) == ("first value", "second")
    assert not (shop.folder / "items.json").exists()


def test_every_fault_is_reported_with_its_callback(shop, site):
    shop.write(
        "shop/contracts.py",
        """
        from scrapy.contracts import Contract
        from scrapy.exceptions import ContractFail

        class HasHeader(Contract):
            name = "has_header"

            def pre_process(self, response):
                if self.args[0] not in response.headers:
                    raise ContractFail("no such header")
        """,
    )
    shop.add_settings(SPIDER_CONTRACTS={"shop.contracts.HasHeader": 1})
    shop.spider(f"""
        def few(self, response):
            "@url {site.url}\\n@returns items 2\\n@scrapes price\\n@has_header X-Tea"
            return {{"title": "Tea"}}

        def raises(self, response):
            "@url {site.url}"
            yield 1 / 0

        def gone(self, response):
            "@url {site / "gone"}"

        def misspelt(self, response):
            "@url {site.url}\\n@retruns items"
    """)
    done = shop("check", "tea")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "FAILED (failures=3, errors=3)")
    reports = {each.split("\n")[1]: each for each in done.stderr.split("=" * 70)[1:]}
    assert "gave 1 item, but should give at least 2" in reports["FAIL: [tea] few (@returns post-hook)"]
    assert "lacks price" in reports["FAIL: [tea] few (@scrapes post-hook)"]
    assert "no such header" in reports["FAIL: [tea] few (@has_header pre-hook)"]
    assert "yield 1 / 0" in reports["ERROR: [tea] raises (callback)"]
    assert "404" in reports["ERROR: [tea] gone (errback)"]
    assert "Did you mean returns?" in reports["ERROR: [tea] misspelt (contract)"]


def test_a_contract_with_a_misspelt_hook_is_refused(shop):
    shop.write(
        "shop/checks.py",
        """
        from crawlframe.contracts import Contract

        class Hot(Contract):
            name = "hot"
            def postprocess(self, output): ...
    """,
    )
    shop.add_settings(SPIDER_CONTRACTS={"shop.checks.Hot": 10})
    assert "Did you mean post_process?" in refusal(shop("check"))


def test_a_spider_that_cannot_start_fails_the_check(shop):
    shop.spider("def __init__(self, needed): ...\ndef parse(self, response):\n    '@url data:,'")
    done = shop("check")
    assert "needed" in refusal(done)
    assert "FAILED" in done.stderr


def sample_request(docstring, results, output=()):
    def parse(self, response):
        return output

    parse.__doc__ = docstring
    return ContractsManager(BUILT_IN).from_method(MethodType(parse, Spider("tea")), results)


@pytest.mark.parametrize("line", ["@url", "@meta [1]", "@cb_kwargs {a}", "@returns things", "@returns items many"])
def test_a_malformed_line_is_told_its_form(line):
    with pytest.raises(ValueError, match=f"Write `{line.split()[0]} "):
        sample_request(line, unittest.TestResult())


@given(*[st.integers(0, 4)] * 4, st.sampled_from([" ", "\t", "   "]))
def test_returns_holds_just_when_the_count_is_within_its_bounds(least, most, items, requests, gap):
    results, output = unittest.TestResult(), [{}] * items + [None] + [Request("data:,")] * requests
    docstring = f"Mail me@returns now.\n{gap}@url data:,\n" + gap.join(["", "@returns", "items", str(least), str(most)])
    assert sample_request(docstring, results, output).callback(Response("data:,")) == []
    assert (results.testsRun, results.errors, results.wasSuccessful()) == (1, [], least <= items <= most)


async def awaiting(self, output):
    raise AssertionError


def yielding(self, output):
    yield
    raise AssertionError


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"post_process": awaiting}, "awaiting must be a plain def"),
        ({"pre_process": yielding}, "yielding must be a plain def"),
        ({"adjust_request_args": lambda self, args: None}, "adjust_request_args returned None"),
    ],
)
def test_a_contract_that_cannot_do_its_check_does_not_pass(members, message):
    class Tea(Spider):
        def parse(self, response):
            """@url data:,
            @own"""

    manager = ContractsManager([*BUILT_IN, type("Own", (Contract,), {"name": "own", **members})])
    for request in manager.from_spider(Tea("tea"), results := unittest.TestResult()):
        request.callback(Response("data:,"))
    ((_, report),) = results.errors
    assert message in report
