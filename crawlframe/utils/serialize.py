"""JSON for the values that items hold."""

from __future__ import annotations

import json
from typing import Any


class ScrapyJSONEncoder(json.JSONEncoder):
    """Also encodes nested items, and each type with a plain form in `valuetypes`: sets, dates, enums and more."""

    def default(self, o: Any) -> Any:
        from crawlframe._internal.valuetypes import forms_of

        if plain := forms_of(o).plain:
            return plain(o)
        from itemadapter import ItemAdapter

        return ItemAdapter(o).asdict() if ItemAdapter.is_item(o) else super().default(o)
