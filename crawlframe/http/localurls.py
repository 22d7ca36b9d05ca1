"""Telling a `file:` or `s3:` URL that a web page has supplied from one that is the spider's own."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from html import unescape
from urllib.parse import unquote

from crawlframe.http.response import Response
from crawlframe.http.response.text import TextResponse

_SCRIPT_ESCAPE = re.compile(r"\\(?:u00|x)([0-7][0-9A-Fa-f])")
_IGNORED_IN_URLS = re.compile(r"[\t\r\n\0]|\\[trn]")


def page_behind(url: str, responses: Iterable[Response], local_schemes: Collection[str]) -> Response | None:
    """Give the response from the web that a local URL may have come from.

    Nothing marks a string as scraped. But a page can lead to a scheme only by spelling it somewhere.
    """
    scheme = _scheme_of(url)
    if scheme not in local_schemes:
        return None
    from_the_web = (response for response in responses if _scheme_of(response.url) not in local_schemes)
    return next((response for response in from_the_web if _may_spell(response, scheme)), None)


def refusal_for(url: str, page: Response) -> str:
    return f"the page {page.url[:200]} cannot send the crawl to {_scheme_of(url)}: URLs (LOCAL_URL_SCHEMES)"


def _scheme_of(url: str) -> str:
    return url.partition(":")[0].lower()


def _may_spell(response: Response, scheme: str) -> bool:
    if not isinstance(response, TextResponse) and response.body_size:
        return True  # an archive or a document can hold any text
    body = response.text if isinstance(response, TextResponse) else ""
    text = " ".join([response.url, response.headers.to_string().decode("latin-1"), body])
    text = unquote(unescape(unescape(_SCRIPT_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text))))
    spelt = re.compile(rf"(?<![a-z]){re.escape(scheme)}:", re.IGNORECASE)
    return bool(spelt.search(text) or spelt.search(_IGNORED_IN_URLS.sub("", text)))
