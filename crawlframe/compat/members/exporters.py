"""What older subclasses of the exporters call and override."""

from __future__ import annotations

from typing import Any


class OldBaseItemExporter:
    def _get_serialized_fields(self: Any, item: Any, default_value: Any = None, include_empty: Any = None) -> Any:
        from crawlframe.exporters.base import BaseItemExporter

        return BaseItemExporter.get_serialized_fields(self, item, default_value, include_empty)

    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        if "_get_serialized_fields" in vars(cls) and "get_serialized_fields" not in vars(cls):
            cls.get_serialized_fields = cls._get_serialized_fields
