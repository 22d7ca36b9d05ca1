import re
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Request
from crawlframe.http import JsonRequest
from crawlframe.utils.curl import curl_to_request_kwargs
from tests.support.crawling import fetch

URL = "http://shop.test/a"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-sSL --compressed", {}),
        ("-XPUT -d a=1 --data=b=2", {"method": "PUT", "body": "a=1&b=2"}),
        (r"--data-raw $'it\'s\n\u00e9\x21\041'", {"method": "POST", "body": "it's\né!!"}),
        (r"--data-binary $'\xff'", {"method": "POST", "body": b"\xff"}),
        (r'-d "\"$HOME\" \d"', {"method": "POST", "body": r'"$HOME" \d'}),
        ("-d '$1'", {"method": "POST", "body": "$1"}),
        ("-G --data-urlencode 'q=tea & jam'", {"url": URL + "?q=tea+%26+jam"}),
        ("-I", {"method": "HEAD"}),
        ("\\\n  -A bot \\\r\n -H 'X-A: b: c'", {"headers": [("User-Agent", "bot"), ("X-A", "b: c")]}),
        ("-H 'Accept:' -H 'X-Empty;'", {"headers": [("Accept", None), ("X-Empty", "")]}),
        ("-u ann:a:b", {"headers": [("Authorization", b"Basic YW5uOmE6Yg==")]}),
        (
            """-H 'cookie: a={"x": 1}; path=2' -b b=c=d -b jar.txt""",
            {"cookies": {"a": '{"x": 1}', "path": "2", "b": "c=d"}},
        ),
        (
            "--json {} -H 'accept: */*'",
            {"method": "POST", "body": "{}", "headers": [("accept", "*/*"), ("Content-Type", "application/json")]},
        ),
    ],
)
def test_options_become_arguments(options, expected):
    assert curl_to_request_kwargs(f"curl {URL} {options}") == {"method": "GET", "url": URL, **expected}


def test_the_form_that_browsers_write_for_windows_is_read():
    command = 'curl ^"http://shop.test/a?x=1^&y=^%^20^" ^\r\n  --data-raw ^"^{^\\^"a^\\^":1^}^"'
    assert curl_to_request_kwargs(command) == {"method": "POST", "url": URL + "?x=1&y=%20", "body": '{"a":1}'}


def test_the_value_of_an_unused_option_is_not_taken_for_the_url():
    with pytest.warns(UserWarning, match="Unrecognized options: --proxy, --odd"):
        request = JsonRequest.from_curl(f"curl -x http://proxy.test --odd 5 {URL}", priority=3)
    assert (type(request), request.url, request.priority) == (JsonRequest, URL, 3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("wget a.test", "starts with the word curl"),
        ("curl -s", "one URL, but this has none"),
        ("curl a.test b.test", "'a.test' and 'b.test'"),
        ("curl a.test -H 'A: b", "ends inside a quote"),
        ("curl a.test -H", "before the value of --header"),
        ("curl a.test -H odd", "not of the form 'Name: value'"),
        ("curl a.test -d @notes.txt", "would read a file for --data @notes.txt"),
        ("curl a.test -F a=@notes.txt", "would read a file"),
        ("curl a.test --odd -z", "Unrecognized options: --odd, -z"),
    ],
)
def test_a_bad_command_says_what_is_wrong(command, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Request.from_curl(command, ignore_unknown_options=False)


async def test_a_copied_command_is_sent(site):
    site["/a"] = "ok"
    await fetch(Request.from_curl(f"curl {site / 'a'} -b sid=1 -F name=tea"))
    hit = site.hit("/a")
    assert (hit.method, hit.headers["Cookie"], hit.headers.get_content_type()) == (
        "POST",
        "sid=1",
        "multipart/form-data",
    )
    assert b'name="name"\r\n\r\ntea\r\n' in hit.body


def run_in_bash(command):
    """Give the arguments and the input that the command hands to curl."""
    script = "curl() { printf '%s\\0' \"$@\"; cat >&2; }; " + command
    done = subprocess.run(["bash", "-c", script], stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return done.stdout.split(b"\0")[:-1], done.stderr


@pytest.mark.parametrize("body", [b"it's $(echo no) `echo no` !x \\n", b"a\r\n\xff'\\%s1", "thé".encode()])
def test_a_shell_hands_every_value_to_curl_unchanged(body):
    request = Request("http://[::1]/?a&$c", method="POST", body=body, headers={"X-A": ["'", ""]}, cookies={"s": 1})
    assert run_in_bash(request.to_curl())[0] == [
        *(b"-X", b"POST", request.url.encode(), b"--globoff", b"--data-raw", body),
        *(b"-H", b"X-A: '", b"-H", b"X-A;", b"--cookie", b"s=1"),
    ]


def test_a_body_with_a_null_byte_is_piped():
    words, piped = run_in_bash(Request(URL, method="POST", body=b"-%s\x001'\\").to_curl())
    assert (words[-2:], piped) == ([b"--data-binary", b"@-"], b"-%s\x001'\\")


@given(st.binary().filter(lambda body: b"\0" not in body) | st.text("'\"\\$@ ^\né-").map(str.encode))
def test_a_request_survives_the_way_to_curl_and_back(body):
    request = Request(URL + "?a=1&b=2", method="PUT", body=body, headers={"X-A": ["1", "2"]}, cookies={"s": "1"})
    assert Request.from_curl(request.to_curl()).to_dict() == request.to_dict()


@given(st.text("ab'\"\\ "))
def test_plain_quoting_is_read_as_shlex_reads_it(text):
    command = f"curl {URL} --data-raw x{text}"
    try:
        words = shlex.split(command)
    except ValueError:
        with pytest.raises(ValueError, match="ends inside"):
            curl_to_request_kwargs(command)
    else:
        assert curl_to_request_kwargs(command)["body"] == words[3]
