"""`XMLFeedSpider` and `CSVFeedSpider`: spiders with a callback for each node or row of a feed."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from inspect import isasyncgenfunction, iscoroutinefunction
from typing import Any

from crawlframe._internal.outputs import iterate
from crawlframe.exceptions import NotSupported
from crawlframe.http import Response, TextResponse
from crawlframe.readers.source import BrokenFile, feed_text
from crawlframe.readers.xml import repaired
from crawlframe.selector import Selector
from crawlframe.spiders.base import Spider
from crawlframe.spiders.compressed import decompress_file
from crawlframe.utils.gz import gzip_magic_number
from crawlframe.utils.iterators import csviter, warn_of_no_nodes, xmliter_lxml
from crawlframe.utils.misc import arg_to_iter

logger = logging.getLogger(__name__)

_Callback = Callable[[Response, Any], Any]


class _FeedSpider(Spider):
    def adapt_response(self, response: Response) -> Response:
        """Override this to change a feed before it is read."""
        return response

    def process_results(self, response: Response, results: Any) -> Any:
        """Override this to filter the list that one node or row gave."""
        return results

    def _feed_in(self, response: Response) -> Response:
        response = self.adapt_response(response)
        if gzip_magic_number(response):
            return response.replace(cls=TextResponse, body=decompress_file(response, self), encoding=None)
        return response

    def _outputs(self, response: Response, records: Iterable[Any], callback: _Callback) -> Any:
        """Return what the callback yields for all records, as an async iterator only if the callback is async."""
        if iscoroutinefunction(callback) or isasyncgenfunction(callback):
            return self._outputs_when_ready(response, records, callback)
        return (
            output
            for record in records
            for output in arg_to_iter(self.process_results(response, list(arg_to_iter(callback(response, record)))))
        )

    async def _outputs_when_ready(
        self, response: Response, records: Iterable[Any], callback: _Callback
    ) -> AsyncIterator[Any]:
        for record in records:
            results = [result async for result in iterate(callback(response, record))]
            for output in arg_to_iter(self.process_results(response, results)):
                yield output


class XMLFeedSpider(_FeedSpider):
    """Calls `parse_node` for each `itertag` element. `namespaces` are (prefix, URI) pairs, for that and for queries.

    The `iterator` "iternodes" holds one node at a time. "xml" and "html" build the whole tree, and get past any fault.
    """

    iterator: str = "iternodes"
    itertag: str = "item"
    namespaces: Sequence[tuple[str, str]] = ()

    def parse_node(self, response: Response, selector: Selector) -> Any:
        if hasattr(self, "parse_item"):  # its older name
            return self.parse_item(response, selector)
        raise NotImplementedError(f"{type(self).__name__} needs a method parse_node(self, response, node)")

    def parse_nodes(self, response: Response, nodes: Iterable[Selector]) -> Any:
        return self._outputs(response, nodes, self.parse_node)

    def _parse(self, response: Response, **kwargs: Any) -> Any:
        if self.iterator not in ("iternodes", "xml", "html"):
            raise NotSupported(f"A spider's iterator is 'iternodes', 'xml' or 'html', not {self.iterator!r}")
        response = self._feed_in(response)
        nodes = self._iternodes(response) if self.iterator == "iternodes" else self._nodes_of_tree(response)
        return self.parse_nodes(response, nodes)

    def _iternodes(self, response: Response) -> Iterator[Selector]:
        prefix = self.itertag.rpartition(":")[0]
        for node in xmliter_lxml(response, self.itertag, dict(self.namespaces).get(prefix), prefix):
            self._register_namespaces(node)
            yield node

    def _nodes_of_tree(self, response: Response) -> Iterable[Any]:
        if not isinstance(response, TextResponse):
            raise ValueError(f"{response!r} is not text, so it is no XML feed")
        tree = _xml_tree(response) if self.iterator == "xml" else Selector(response, type="html")
        self._register_namespaces(tree)
        nodes = tree.xpath(f"//{self.itertag}")
        if not nodes:
            namesake = tree.xpath("//*[local-name() = $name]", name=self.itertag.rpartition(":")[2])
            namespace = namesake.xpath("namespace-uri()").get()
            warn_of_no_nodes(response, self.itertag, tree.xpath("local-name(/*)").get(""), namespace)
        return nodes

    def _register_namespaces(self, selector: Selector) -> None:
        for prefix, uri in dict(self.namespaces).items():
            selector.register_namespace(prefix, uri)


def _xml_tree(response: Response) -> Selector:
    try:
        tree = Selector(text=repaired(feed_text(response)), type="xml", base_url=response.url)
    except BrokenFile as fault:
        raise BrokenFile(f"Cannot read {response.url} as XML: {fault}") from None
    if faults := tree.root.getroottree().parser.error_log.filter_from_fatals():
        message = "Nodes may be missing from %s, which is not well-formed XML: %s, line %d"
        logger.warning(message, response.url, faults[0].message.strip(), faults[0].line)
    return tree


class CSVFeedSpider(_FeedSpider):
    """Calls `parse_row` with a dict for each row. The attributes are the arguments of `utils.iterators.csviter`."""

    delimiter: str | None = None
    quotechar: str | None = None
    headers: list[str] | None = None

    def parse_row(self, response: Response, row: dict[str, str]) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a method parse_row(self, response, row)")

    def parse_rows(self, response: Response) -> Any:
        trim = not hasattr(self, "settings") or self.settings.getbool("CSVFEED_TRIM_SPACES")
        rows = csviter(response, self.delimiter, self.headers, quotechar=self.quotechar, trim_spaces=trim)
        return self._outputs(response, rows, self.parse_row)

    def _parse(self, response: Response, **kwargs: Any) -> Any:
        return self.parse_rows(self._feed_in(response))
