"""`ItemLoader`: itemloaders' class, which can also start from a response."""

from __future__ import annotations

from typing import Any

import itemloaders

from crawlframe.http import Response, TextResponse
from crawlframe.item import Item
from crawlframe.selector import Selector

__all__ = ["ItemLoader"]


class ItemLoader(itemloaders.ItemLoader):
    """Collects values for an item's fields, passing them through each field's processors.

    Queries go to `selector`, or else to `response`. Other keywords are the context that processors can ask for.
    """

    default_item_class: type = Item
    default_selector_class: Any = Selector

    def __init__(
        self,
        item: Any = None,
        selector: Any = None,
        response: Response | None = None,
        parent: itemloaders.ItemLoader | None = None,
        **context: Any,
    ) -> None:
        if selector is None and isinstance(response, TextResponse):
            # It shares the parsed page with `response.selector`, but not the nodes that the callback drops from that.
            selector = self.default_selector_class(response)
        if response is None and parent is not None:
            response = parent.context.get("response")
        super().__init__(item=item, selector=selector, parent=parent, response=response, **context)
