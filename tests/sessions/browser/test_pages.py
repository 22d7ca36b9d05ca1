"""Visits in a browser that the tests share. What is done over DevTools, and so alike in both kinds, runs in one."""

import asyncio
import gzip
import io
import re
import threading
from base64 import b64encode

import pytest
from PIL import Image
from twisted.internet.defer import gatherResults

from crawlframe import FormRequest, Request
from crawlframe.exceptions import (
    DownloadCancelledError,
    DownloadConnectionRefusedError,
    DownloadError,
    DownloadTimeoutError,
    NotSupported,
    ResponseDataLossError,
)
from crawlframe.http import HtmlResponse
from crawlframe.linkextractors import LinkExtractor
from crawlframe.sessions.browser import PageActionError
from tests.sessions.browser.support import find_tells, later
from tests.support.ports import unused_port
from tests.support.site import Page, Raw, redirect
from tests.support.tls import server_context

FORM = """
<form method=post action=/sent>
  <input name=user value=old> <select name=size><option value=s>Small<option value=l>Large</select>
  <input type=hidden name=seen> <p onmouseover="document.forms[0].seen.value += 'hover '">menu</p>
  <button type=button id=late hidden onclick="alert('sure?'); document.forms[0].seen.value += 'click'">go</button>
  <input type=submit>
</form>
""" + later("late.hidden = false")


async def test_content_that_only_javascript_makes_is_in_the_response(either, site):
    page = "<!doctype html><meta charset=latin1><body>café" + later("document.body.innerHTML += '<b>\\u2603</b>'", 300)
    headers = {"Content-Type": "text/html; charset=latin1", "Content-Encoding": "gzip", "X-Shop": "tea"}
    site["/"] = Page(gzip.compress(page.encode("latin-1")), 201, headers)
    response = await either.get(site / "#top", wait_selector="b")
    assert isinstance(response, HtmlResponse)
    assert (response.url, response.status, response.headers["X-Shop"]) == (site / "", 201, b"tea")
    assert response.css("body::text, b::text").getall() == ["café", "☃"]
    assert response.text.startswith("<!DOCTYPE html>")
    assert "browser" in response.flags


async def test_open_shadow_roots_are_in_the_response(either, site):
    site["/"] = """<!doctype html><noscript><i>on</i></noscript><main title="</b>">a &lt; b<!-- note -->
        <tea-card><span>Sencha</span></tea-card><div id=shut></div></main><script>
        const open = (host, html) => Object.assign(host.attachShadow({mode: "open"}), {innerHTML: html});
        const parts = "<style>b {}</style><slot>none</slot><p></p><slot name=x>new</slot>";
        const card = open(document.querySelector("tea-card"), parts);
        open(card.querySelector("p"), "<b class=price>3.20</b>");
        shut.attachShadow({mode: "closed"}).innerHTML = "<b class=price>0</b>";
        Object.defineProperty(Element.prototype, "outerHTML", {get: () => "redefined"});
    </script>"""
    response = await either.get(site / "")
    assert response.css("tea-card ::text").getall() == ["Sencha", "3.20", "new"]
    assert response.css("tea-card > p > .price::text").getall() == response.css(".price::text").getall() == ["3.20"]
    assert "<noscript><i>on</i></noscript>" in response.text
    assert "a &lt; b<!-- note -->" in response.text
    assert response.css("main::attr(title)").get() == "</b>"


async def test_links_and_forms_keep_the_page_s_encoding(playwright, site):
    page = '<a href="/find?q=茶">茶</a><form action=/find><input name=q value=茶></form>'
    site["/"] = Page(page.encode("gbk"), headers={"Content-Type": "text/html; charset=gbk"})
    response = await playwright.get(site / "")
    assert "茶".encode() in response.body
    for each in (response, HtmlResponse(response.url, headers=response.headers, body=response.body)):  # as if cached
        targets = [*each.follow_all(css="a"), *LinkExtractor().extract_links(each), FormRequest.from_response(each)]
        assert [target.url for target in targets] == 3 * [site / "find?q=%B2%E8"]


async def test_actions_fill_in_a_form_and_the_response_is_where_it_led(either, site, caplog):
    caplog.set_level("DEBUG")
    site["/"] = FORM
    site["/sent"] = redirect("/thanks", 303)
    site["/thanks"] = Page("<h1>Thanks</h1>", 202, seconds=0.2)
    actions = [
        ("fill", "[name=user]", "Zoë"),
        ("select", "//select", "Large"),
        ("hover", "p"),
        ("click", "#late"),
        ("evaluate", "Promise.resolve({fields: document.forms[0].length})"),
        ("press", "[name=user]", "Enter"),
    ]
    response = await either.get(site.url, actions=actions)
    assert site.hit("/sent").body == b"user=Zo%C3%AB&size=l&seen=hover+click"
    assert (response.url, response.status, response.css("h1::text").get()) == (site / "thanks", 202, "Thanks")
    assert response.meta["action_results"] == [None, None, None, None, {"fields": 5}, None]
    assert not re.search("Zoë|/session/", caplog.text)


async def test_a_playwright_action_is_given_the_page(playwright, site, monkeypatch):
    async def read(page, selector):
        return await page.inner_text(selector)

    site["/"] = "<h1>Tea</h1><p>Green"
    monkeypatch.setattr(playwright.crawler.spider, "read", read, raising=False)
    response = await playwright.get(
        site.url, actions=[("call", "read", "h1"), ("call", read, "p"), lambda p: p.title()]
    )
    assert response.meta["action_results"] == ["Tea", "Green", ""]


async def test_a_selenium_action_is_given_the_driver_off_the_reactor_thread(selenium, site):
    site["/"] = "<title>Tea</title>"
    response = await selenium.get(site.url, actions=lambda driver: (driver.title, threading.current_thread()))
    ((title, thread),) = response.meta["action_results"]
    assert title == "Tea"
    assert thread is not threading.current_thread()


async def test_a_selector_that_never_matches_is_a_timeout_that_names_it(either, site):
    site["/"] = "<p hidden>tea"
    with pytest.raises(DownloadTimeoutError, match=r"waiting for 'p' to be visible .* 0.1 s \(wait_timeout\)"):
        await either.get(site.url, wait_selector="p", wait_selector_state="visible", wait_timeout=0.1)


async def test_what_is_filled_in_stays_text(either, site):
    fields = "<input><input><input><textarea></textarea><input type=date>"
    site["/"] = f"<form action=/sent>{fields}<button></button></form>"
    texts = ["a\tb\ue007\ue003", "a\nb", __file__, "a\tb\nc", "2024-03-05"]
    actions = [("fill", f"form > :nth-child({place})", text) for place, text in enumerate(texts, 1)]
    values = "evaluate", "[...document.forms[0]].slice(0, -1).map(field => field.value)"
    response = await either.get(site.url, actions=[*actions, values])
    assert response.meta["action_results"][-1] == [texts[0], "a b", *texts[2:]]


async def test_selenium_uploads_a_file_only_from_a_function(selenium, site):
    def upload(driver):
        driver.find_element("css selector", "input").send_keys(__file__)
        return driver.execute_script("return document.querySelector('input').files[0].name")

    site["/"] = "<input type=file>"
    assert (await selenium.get(site.url, actions=[upload])).meta["action_results"] == ["test_pages.py"]
    with pytest.raises(PageActionError, match="cannot be filled"):
        await selenium.get(site.url, actions=[("fill", "input", __file__)])


async def test_selenium_waits_for_an_option_to_be_enabled(selenium, site):
    site["/"] = "<select><option>a<option disabled>b</select>"
    enable = "evaluate", "void setTimeout(() => document.querySelector('[disabled]').disabled = false, 300)"
    actions = [enable, ("select", "select", "b"), ("evaluate", "document.querySelector('select').value")]
    assert (await selenium.get(site.url, actions=actions)).meta["action_results"][-1] == "b"


async def test_an_action_that_fails_is_named_without_what_it_typed(either, site):
    site["/"] = "<input>"
    with pytest.raises(PageActionError, match=r"fill 'input\[' on") as raised:
        await either.get(site.url, actions=[("fill", "input[", "s3cret")])
    assert "s3cret" not in str(raised.value)


async def test_a_requests_bad_option_fails_it_before_anything_is_sent(playwright, site):
    with pytest.raises(PageActionError, match=r"In meta\['browser'\]: .* Did you mean 'wait_selector'"):
        await playwright.get(site.url, wait_selecter="p")
    assert site.hits == []


async def test_a_script_that_throws_gives_its_message(playwright, site):
    site["/"] = "<p>"
    with pytest.raises(PageActionError, match="ReferenceError: tea is not defined"):
        await playwright.get(site.url, actions=[("evaluate", "tea")])


async def test_scrolling_and_an_idle_network_bring_the_rest_of_a_page(playwright, site):
    load = "onscroll = async () => document.body.append(await (await fetch('/more')).text())"
    site["/"] = f"<body style='height: 3000px; margin: 0'><script>{load}</script>"
    site["/more"] = Page("the rest", seconds=0.6)
    response = await playwright.get(site.url, actions=[("scroll",)], wait_until="networkidle")
    assert response.css("body::text").get() == "the rest"


async def test_domcontentloaded_does_not_wait_for_images(playwright, site):
    site["/"], site["/slow.png"] = "<img src=slow.png><p>tea", Page(until=threading.Event())
    assert (await playwright.get(site.url, wait_until="domcontentloaded")).css("p::text").get() == "tea"


async def test_a_full_screenshot_shows_the_whole_page(either, site):
    site["/"] = "<body style='margin: 0'><div style='height: 1900px'></div><div style='height: 100px; background: red'>"
    image = Image.open(io.BytesIO((await either.get(site.url, screenshot="full")).meta["screenshot"]))
    assert (image.format, image.height, image.getpixel((5, 1950))[:3]) == ("PNG", 2000, (255, 0, 0))


async def test_blocked_resource_types_are_never_requested(either, site):
    site["/"] = (
        "<img src=/a.png><link rel=stylesheet href=/a.css><iframe src=/frame></iframe><script src=/a.js></script>"
    )
    await either.get(site.url, block_resources=["image", "stylesheet", "iframe"])
    assert set(site.paths) - {"/favicon.ico"} == {"/", "/a.js"}


async def test_a_visit_ends_though_a_cancellation_is_lost(playwright, site):
    cancellations = []

    async def stubborn(page):
        for _ in range(3):
            try:
                await asyncio.sleep(20)
            except asyncio.CancelledError as cancellation:
                cancellations.append(cancellation)

    site["/"] = "<p>"
    with pytest.raises(DownloadTimeoutError):
        await playwright.get(site.url, meta={"download_timeout": 2}, actions=stubborn)
    assert len(cancellations) == 3


async def test_no_more_pages_are_open_than_max_pages(playwright, site):
    both_open, open_now, counts = threading.Event(), set(), []

    async def count(page):
        counts.append(len(page.context.pages))

    def answer(hit):
        open_now.add(hit.path)
        if len(open_now) > 1:
            both_open.set()
        return Page(hit.path, until=both_open)

    site.default = answer
    responses = await gatherResults([playwright.get(site / number, actions=count) for number in range(4)])
    assert [response.css("body::text").get() for response in responses] == ["/0", "/1", "/2", "/3"]
    assert max(counts) == 2


async def test_windows_that_a_page_opens_are_closed_with_it(playwright, site):
    async def wait_for_popup(page):
        async with page.expect_popup():
            await page.click("a")
        return page.context

    site["/"] = "<a href=/other target=_blank>more</a>"
    (context,) = (await playwright.get(site.url, actions=wait_for_popup)).meta["action_results"]
    assert context.pages == []


async def test_without_stealth_a_page_can_tell_that_it_is_driven(selenium, site):
    (tells,) = (await selenium.get(site.url, actions=[find_tells(site)])).meta["action_results"]
    assert {"webdriver", "agent", "worker", "screen", "globals"} <= set(tells)


async def test_a_context_that_was_closed_for_room_gets_its_cookies_back(either, site, monkeypatch):
    monkeypatch.setattr("crawlframe.sessions.browser.pool.MAX_IDLE_CONTEXTS", 0)
    code = "document.write(localStorage.a, document.cookie); localStorage.a = document.cookie = 'a=1'"
    site["/"] = f"<body><script>{code}</script>"
    site["/other"] = Page(status=204)
    await either.get(site.url, {"cookiejar": 1})
    await either.get(site / "other", {"cookiejar": 2})
    assert site.hit("/other").headers["Cookie"] is None
    assert (await either.get(site.url, {"cookiejar": 1})).css("body::text").get() == "undefineda=1"


# Answers


async def test_a_redirect_goes_through_the_crawls_middleware(playwright, site):
    site["/"], site["/new"] = redirect("/new", 301), later("document.title = 'moved'")
    response = await playwright.get(site.url, wait_selector="title")
    assert (response.url, response.meta["redirect_urls"]) == (site / "new", [site / ""])
    assert response.css("title::text").get() == "moved"


async def test_a_page_that_moves_on_by_script_gives_the_last_one(playwright, site, other_site):
    site["/"] = f"<script>location.replace('{other_site.url}/end')</script>"
    other_site["/end"] = Page("<p>gone", 410, {"Set-Cookie": "of=other"})
    response = await playwright.get(site.url, {"cookiejar": "moved"})
    assert (response.url, response.status, response.css("p::text").get()) == (other_site / "end", 410, "gone")
    jar = playwright.session.jar_for(response.request)
    assert (jar.header_for(site.url), jar.header_for(other_site.url)) == (None, b"of=other")


@pytest.mark.parametrize(
    ("page", "text"),
    [(Page("", 503), ""), (Page("<p>who?", 401, {"WWW-Authenticate": 'Basic realm="shop"'}), "who?")],
    ids=["empty", "login"],
)
async def test_an_error_page_comes_back_without_the_waits(playwright, site, page, text):
    site["/"] = page
    response = await playwright.get(site.url, wait_selector="#price", actions=[("click", "#buy")])
    assert (response.status, response.xpath("string()").get()) == (page.status, text)


async def test_wait_on_errors_lets_an_error_page_load_the_real_one(playwright, site):
    site["/"] = [Page(later("location.reload()"), 403), "<p id=price>3"]
    response = await playwright.get(site.url, wait_selector="#price", wait_on_errors=True)
    assert (response.status, response.css("#price::text").get()) == (200, "3")


async def test_what_is_not_html_keeps_its_bytes(either, site):
    data = bytes(range(256)) * 9000
    site["/"] = Page(gzip.compress(data), headers={"Content-Type": "application/pdf", "Content-Encoding": "gzip"})
    assert (await either.get(site.url, wait_selector="p")).body == data


async def test_a_download_that_an_action_starts_is_the_response(playwright, site):
    site["/"] = "<a href=/prices>prices</a>"
    site["/prices"] = Page(b"caf\xe9,3", headers={"Content-Type": "text/csv", "Content-Disposition": "attachment"})
    response = await playwright.get(site.url, actions=[("click", "a")])
    assert (response.url, response.body) == (site / "prices", b"caf\xe9,3")


async def test_a_form_request_is_posted(playwright, site):
    site["/"] = lambda hit: f"<p>{hit.method} {hit.headers['Content-Type']} {hit.body.decode()}"
    response = await playwright.send(FormRequest(site.url, formdata={"tea": "green"}, sid="browser"))
    assert response.css("p::text").get() == "POST application/x-www-form-urlencoded tea=green"


def endless(kind):
    def pieces():
        yield f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\n\r\n".encode()
        while True:
            yield b"tea " * 1000

    return Raw(pieces)


@pytest.mark.parametrize(
    "page",
    [endless("text/html"), endless("text/plain"), "<script>document.write('tea '.repeat(9000))</script>"],
    ids=["page", "file", "rendered"],
)
async def test_the_size_limit_holds(playwright, site, page):
    site["/"] = page
    with pytest.raises(DownloadCancelledError, match="DOWNLOAD_MAXSIZE"):
        await playwright.get(site.url, {"download_maxsize": 20_000})


@pytest.mark.parametrize("kind", ["text/html", "text/plain"])
async def test_a_body_that_is_cut_short_is_data_loss(playwright, site, kind):
    site["/"] = Raw(f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: 99\r\n\r\ntea".encode(), close=True)
    with pytest.raises(ResponseDataLossError):
        await playwright.get(site.url)


async def test_a_closed_port_is_a_refused_connection(playwright):
    with pytest.raises(DownloadConnectionRefusedError):
        await playwright.get(f"http://127.0.0.1:{unused_port()}/")


async def test_a_page_that_never_yields_times_out_and_the_next_is_served(either, site):
    site["/stuck"], site["/"] = "<script>while (true);</script>", "<p>tea"
    with pytest.raises(DownloadTimeoutError, match="DOWNLOAD_TIMEOUT"):
        await either.get(site / "stuck", {"download_timeout": 0.7})
    assert (await either.get(site.url)).css("p::text").get() == "tea"


async def test_a_page_cannot_lead_to_a_local_file(playwright, site, tmp_path):
    (tmp_path / "secret.html").write_text("<p>secret")
    url = (tmp_path / "secret.html").as_uri()
    site["/header"], site["/hop"] = redirect(url), "<script>location = '/header'</script>"
    site["/script"] = f"<p>tea</p><meta http-equiv=refresh content='0;{url}'><script>location = '{url}'</script>"
    assert (await playwright.get(site / "header")).status == 302
    assert (await playwright.get(site / "script")).css("p::text").getall() == ["tea"]
    with pytest.raises(DownloadError, match="ERR_UNSAFE_REDIRECT"):
        await playwright.get(site / "hop")
    with pytest.raises(DownloadError, match="not an http or https address"):
        await playwright.get(site / "script", actions=lambda page: page.goto(url))


# Headers, proxies and cookies


async def test_headers_reach_the_requests_origin_and_no_other(either, site, other_site):
    site["/"] = f"<img src=/own><img src=/away><img src={other_site.url}/ad><script>fetch('/api')</script>"
    site["/away"] = redirect(other_site / "hop")
    headers = {"Authorization": "Bearer t", "X-Key": "k", "User-Agent": "tea/1", "Accept-Language": "de, fr;q=0.5"}
    await either.get(site.url, headers={**headers, "Referer": other_site / "from"})
    for path in ("/", "/own"):
        assert [site.hit(path).headers[name] for name in headers] == ["Bearer t", "k", "tea/1", "de,fr;q=0.9"]
    for path in ("/ad", "/hop"):
        assert [other_site.hit(path).headers[name] for name in headers] == [None, None, "tea/1", "de,fr;q=0.9"]
    assert site.hit("/").headers["Referer"] == other_site / "from"


async def test_the_proxy_carries_everything_and_alone_sees_its_password(either, sites, proxy):
    site, secure = sites(), sites(host="127.0.0.2", tls=server_context("127.0.0.2"))
    site["/"] = f"<input name=email><img src={secure.url}/ad>"  # a field must not set off a call to an autofill service
    secure["/ad"] = Page("", 401, {"WWW-Authenticate": 'Basic realm="ads"'})
    proxy.required_credentials = b64encode(b"ann:p@ss").decode()
    assert (
        await either.get(
            site.url, {"proxy": f"http://ann:p%40ss@{proxy.address}"}, actions=[("click", "input"), ("wait", 0.2)]
        )
    ).status == 200
    assert {head.split()[1] for head in proxy.heads} - {site / "favicon.ico"} == {site / "", f"127.0.0.2:{secure.port}"}
    assert [(hit.path, hit.headers["Authorization"], hit.headers["Proxy-Authorization"]) for hit in secure.hits] == [
        ("/ad", None, None)
    ]


async def test_a_wrong_proxy_password_gives_407(playwright, site, proxy):
    proxy.required_credentials = "another"
    assert (await playwright.get(site.url, {"proxy": f"http://ann:pass@{proxy.address}"})).status == 407


async def test_a_socks_proxy_with_a_password_is_refused(playwright, site):
    with pytest.raises(NotSupported, match=r"cannot log in to socks5://127.0.0.1:\d+\. "):
        await playwright.get(site.url, {"proxy": f"socks5://ann:pass@127.0.0.1:{unused_port()}"})


async def test_cookies_pass_between_the_browser_and_the_jar(either, site):
    cookies = ["login=ann; HttpOnly", "step=header", "old=1"]
    site["/login"] = Page("<script>document.cookie = 'step=script'</script>", headers={"Set-Cookie": cookies})
    site["/read"] = "<body><script>document.write(document.cookie); document.cookie = 'own=; max-age=0'</script>"
    jar, sessions = either.session.jar, either.crawler.sessions
    jar.clear()

    response = await either.get(site / "login")
    assert response.headers.getlist("Set-Cookie") == [b"login=ann; HttpOnly", b"old=1"]
    sessions.copy_cookies("browser", "http")
    await either.send(Request(site / "plain"))
    assert sorted(site.hit("/plain").headers["Cookie"].split("; ")) == ["login=ann", "old=1", "step=script"]

    jar.clear("127.0.0.1", "/", "old")
    response = await either.send(Request(site / "read", sid="browser", cookies={"own": "1"}))
    assert sorted(site.hit("/read").headers["Cookie"].split("; ")) == ["login=ann", "own=1", "step=script"]
    assert sorted(response.css("body::text").get().split("; ")) == ["own=1", "step=script"]
    assert sorted(cookie.name for cookie in jar) == [b"login", b"step"]


async def test_dont_merge_cookies_leaves_the_jar_alone(playwright, site):
    site["/"] = Page("<p>", headers={"Set-Cookie": "new=1"})
    jar = playwright.session.jar
    jar.clear()
    jar.receive(b"login=ann", site.url)
    response = await playwright.get(site.url, {"dont_merge_cookies": True}, {"Cookie": "a=1; b=2"})
    assert sorted(site.hit("/").headers["Cookie"].split("; ")) == ["a=1", "b=2"]
    assert (response.headers["Set-Cookie"], jar.header_for(site.url)) == (b"new=1", b"login=ann")
