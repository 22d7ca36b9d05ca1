"""`Item`: a mapping that takes only its declared fields."""

from __future__ import annotations

import copy
from abc import ABCMeta
from collections.abc import Iterator, MutableMapping
from functools import cache
from pprint import pformat
from typing import Any, TypeVar

_I = TypeVar("_I", bound="Item")


class Field(dict[str, Any]):
    """The metadata of one field, such as its `serializer`."""


class ItemMeta(ABCMeta):
    """Moves the `Field` attributes of a class, and those of its bases, into `fields`."""

    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **kwargs: Any) -> ItemMeta:
        declared = {key: value for key, value in namespace.items() if isinstance(value, Field)}
        rest = {key: value for key, value in namespace.items() if key not in declared}
        rest["_own_fields"] = {**namespace.get("fields", {}), **declared}
        cls = super().__new__(mcs, name, bases, rest, **kwargs)
        fields: dict[str, Field] = {}
        for ancestor in reversed(cls.__mro__):
            fields.update(vars(ancestor).get("_own_fields", {}))
        cls.fields = fields  # type: ignore[attr-defined]
        if any(isinstance(base, ItemMeta) for base in bases):
            _teach_itemadapter()
        return cls


class Item(MutableMapping[str, Any], metaclass=ItemMeta):
    """A scraped record. Declare its fields as class attributes: `name = Field()`."""

    fields: dict[str, Field]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._values: dict[str, Any] = {}
        for key, value in dict(*args, **kwargs).items():
            self[key] = value

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in self.fields:
            raise KeyError(f"{type(self).__name__} has no field {key!r}. Its fields: {', '.join(self.fields)}")
        self._values[key] = value

    def __delitem__(self, key: str) -> None:
        del self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, name: str) -> Any:
        hint = f": read the field as item[{name!r}]" if name in self.fields else ""
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{hint}")

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"Set a field as item[{name!r}] = {value!r}")
        object.__setattr__(self, name, value)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return pformat(self._values)

    def copy(self: _I) -> _I:
        return type(self)(self)

    def deepcopy(self: _I) -> _I:
        return copy.deepcopy(self)


@cache
def _teach_itemadapter() -> None:
    """Let `ItemAdapter` take our items. Put off until one is declared, as itemadapter imports pydantic and attrs."""
    from itemadapter.adapter import ItemAdapter, ScrapyItemAdapter

    class CrawlframeItemAdapter(ScrapyItemAdapter):
        @classmethod
        def is_item(cls, item: Any) -> bool:
            return isinstance(item, Item)

        @classmethod
        def is_item_class(cls, item_class: type) -> bool:
            return issubclass(item_class, Item)

    ItemAdapter.ADAPTER_CLASSES.appendleft(CrawlframeItemAdapter)  # type: ignore[attr-defined]
