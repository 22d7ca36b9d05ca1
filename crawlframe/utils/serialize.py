"""JSON for the values that items hold."""

from __future__ import annotations

import datetime
import json
from decimal import Decimal
from typing import Any

from crawlframe.http import Request, Response


class ScrapyJSONEncoder(json.JSONEncoder):
    """Also encodes sets, dates and times, decimals, nested items, requests and responses."""

    def default(self, o: Any) -> Any:
        if isinstance(o, set | frozenset):
            return list(o)
        if isinstance(o, datetime.date | datetime.time):
            return o.isoformat()
        if isinstance(o, Decimal):
            return str(o)
        if isinstance(o, Request | Response):
            return f"<{type(o).__name__} {repr(o)[1:]}"
        from itemadapter import ItemAdapter

        return ItemAdapter(o).asdict() if ItemAdapter.is_item(o) else super().default(o)
