"""Settings: values with a priority each, typed getters, and component tables."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from importlib import import_module
from numbers import Real
from types import ModuleType
from typing import Any, TypeVar

from crawlframe._internal.tracebacks import blame
from crawlframe.settings import default_settings
from crawlframe.settings.convert import to_bool, to_dict, to_dict_or_list, to_list
from crawlframe.utils.misc import load_object

logger = logging.getLogger(__name__)

_S = TypeVar("_S", bound="BaseSettings")
_T = TypeVar("_T")
Priority = int | str

SETTINGS_PRIORITIES = {"default": 0, "command": 10, "addon": 15, "project": 20, "spider": 30, "cmdline": 40}

_SOURCES = {
    0: "the defaults",
    10: "the command",
    15: "an add-on",
    20: "the project",
    30: "the spider",
    35: "the call",
    40: "-s",
}
_MISSING: Any = object()
_IMMUTABLE = frozenset({bool, float, int, str, type(None)})


def get_settings_priority(priority: Priority) -> int:
    return SETTINGS_PRIORITIES[priority] if isinstance(priority, str) else priority


def source_of(priority: int | None) -> str:
    """Say where a value of this priority comes from."""
    return _SOURCES.get(priority or 0, f"priority {priority}")


class SettingsAttribute:
    """A value and its priority."""

    __slots__ = ("priority", "value")

    def __init__(self, value: Any, priority: int) -> None:
        self.value = value
        self.priority = max(priority, value.maxpriority()) if isinstance(value, BaseSettings) else priority

    def set(self, value: Any, priority: int) -> None:
        if priority >= self.priority:
            self.value = BaseSettings(value, priority) if isinstance(self.value, BaseSettings) else value
            self.priority = priority

    def __deepcopy__(self, memo: dict[int, Any]) -> SettingsAttribute:
        """A crawl copies hundreds of these twice, and the general way costs a tenth of its start."""
        twin = memo[id(self)] = object.__new__(type(self))
        twin.value = self.value if type(self.value) in _IMMUTABLE else copy.deepcopy(self.value, memo)
        twin.priority = self.priority
        return twin

    def __repr__(self) -> str:
        return f"<SettingsAttribute value={self.value!r} priority={self.priority}>"


class BaseSettings(MutableMapping[Any, Any]):
    """A mapping in which a write takes effect only at the same or a higher priority. A missing name reads as None."""

    def __init__(self, values: Any = None, priority: Priority = "project") -> None:
        self.frozen = False
        self.attributes: dict[Any, SettingsAttribute] = {}
        self.update(values, priority)

    def __getitem__(self, name: Any) -> Any:
        attribute = self.attributes.get(name)
        return None if attribute is None else attribute.value

    def __setitem__(self, name: Any, value: Any) -> None:
        self.set(name, value)

    def __delitem__(self, name: Any) -> None:
        self._check_mutable()
        del self.attributes[name]

    def __contains__(self, name: object) -> bool:
        return name in self.attributes

    def __iter__(self) -> Iterator[Any]:
        return iter(self.attributes)

    def __len__(self) -> int:
        return len(self.attributes)

    # Reading

    def get(self, name: Any, default: Any = None) -> Any:
        value = self[name]
        return default if value is None else value

    def _typed(self, name: Any, default: Any, convert: Callable[[Any], _T], expected: str) -> _T:
        value = self.get(name, default)
        try:
            return convert(value)
        except (TypeError, ValueError):
            source = source_of(self.getpriority(name))
            with blame(""):
                raise ValueError(
                    f"The setting {name} (from {source}) must be {expected}, not {quoted(value)}"
                ) from None

    def getbool(self, name: Any, default: bool = False) -> bool:
        return self._typed(name, default, to_bool, "True, False, 1 or 0")

    def getint(self, name: Any, default: int = 0) -> int:
        return self._typed(name, default, int, "a whole number")

    def getfloat(self, name: Any, default: float = 0.0) -> float:
        return self._typed(name, default, float, "a number")

    def getlist(self, name: Any, default: list[Any] | None = None) -> list[Any]:
        """Return a copy. A string is split at commas."""
        return self._typed(name, default or [], to_list, "a list")

    def getintlist(self, name: Any) -> list[int]:
        return self._typed(name, [], lambda value: list(map(int, to_list(value))), "a list of whole numbers")

    def getdict(self, name: Any, default: dict[Any, Any] | None = None) -> dict[Any, Any]:
        """Return a copy. A string is read as JSON."""
        return self._typed(name, default or {}, to_dict, "a dict or a JSON object")

    def getdictorlist(self, name: Any, default: Any = None) -> dict[Any, Any] | list[Any]:
        """Return a copy. A string is read as JSON, or else split at commas."""
        return self._typed(name, {} if default is None else default, to_dict_or_list, "a dict or a list")

    def getwithbase(self, name: Any) -> BaseSettings:
        """Return the table `name` laid over `name_BASE`."""
        if not isinstance(name, str):
            raise ValueError(f"A table's name must be a str, not {name!r}")
        table = BaseSettings(self[f"{name}_BASE"])
        table.update(self[name])
        return table

    def get_component_priority_dict_with_base(self, name: str) -> BaseSettings:
        """Like `getwithbase`, without what is switched off. Entries that load the same object count as one."""
        entries = list(self.getwithbase(name).items())
        if own := self.getdict(name):
            _warn_of_repeats(name, own)
            # The user's entries come last, so that they win over one that is only spelt differently.
            ranked = [*((key, order) for key, order in entries if key not in own), *own.items()]
            entries = list({_identity(key): (key, order) for key, order in ranked}.values())
        return BaseSettings({key: order for key, order in entries if order is not None})

    def component_list(self, name: str) -> list[Any]:
        """Return the entries of a component table that are switched on, in their order."""
        table = self.get_component_priority_dict_with_base(name)
        for key, order in table.items():
            if not isinstance(order, Real):
                raise ValueError(f"The order of {key} in {name} must be a number or None, not {order!r}")
        return sorted(table, key=table.__getitem__)

    def getpriority(self, name: Any) -> int | None:
        return self.attributes[name].priority if name in self.attributes else None

    def maxpriority(self) -> int:
        return max((each.priority for each in self.attributes.values()), default=SETTINGS_PRIORITIES["default"])

    # Writing

    def _check_mutable(self) -> None:
        if self.frozen:
            raise TypeError("These settings are frozen: they cannot change once the crawl has started")

    def set(self, name: Any, value: Any, priority: Priority = "project") -> None:
        self._check_mutable()
        number = get_settings_priority(priority)
        if name not in self:
            self.attributes[name] = value if isinstance(value, SettingsAttribute) else SettingsAttribute(value, number)
            return
        try:
            self.attributes[name].set(value, number)
        except (TypeError, ValueError):
            problem = (
                f"The setting {name} (from {source_of(number)}) must be a dict or a JSON object, not {quoted(value)}"
            )
            raise ValueError(problem) from None

    def setdefault(self, name: Any, default: Any = None, priority: Priority = "project") -> Any:
        if name not in self:
            self.set(name, default, priority)
        return self[name]

    def update(self, values: Any, priority: Priority = "project") -> None:  # type: ignore[override]
        """Set many values, from a mapping, pairs or JSON. Those of another `BaseSettings` keep their priorities."""
        self._check_mutable()
        if isinstance(values, BaseSettings):
            for name, attribute in values.attributes.items():
                self.set(name, attribute.value, attribute.priority)
        elif values is not None:
            for name, value in to_dict(values).items():
                self.set(name, value, priority)

    def setdict(self, values: Any, priority: Priority = "project") -> None:
        self.update(values, priority)

    def setmodule(self, module: ModuleType | str, priority: Priority = "project") -> None:
        """Set each upper-case name of a module."""
        self.update(dict(_upper_case(import_module(module) if isinstance(module, str) else module)), priority)

    def delete(self, name: Any, priority: Priority = "project") -> None:
        self._check_mutable()
        if get_settings_priority(priority) >= self.attributes[name].priority:
            del self[name]

    def pop(self, name: Any, default: Any = _MISSING) -> Any:
        if name not in self and default is not _MISSING:
            return default
        value = self[name]
        del self[name]
        return value

    # Editing a list or a table, at the priority that it has

    def _rewrite(self, name: Any, value: Any) -> None:
        self.set(name, value, self.getpriority(name) or 0)

    def add_to_list(self, name: Any, item: Any) -> None:
        if item not in (items := self.getlist(name)):
            self._rewrite(name, [*items, item])

    def remove_from_list(self, name: Any, item: Any) -> None:
        if item not in (items := self.getlist(name)):
            raise ValueError(f"{item!r} is not in the setting {name}")
        self._rewrite(name, [each for each in items if each != item])

    def _split_table(self, name: Any, cls: type) -> tuple[list[Any], dict[Any, Any]]:
        """Return the orders that a table has for a class, and the table without it."""
        table = self.getdict(name)
        return [table.pop(key) for key in list(table) if _identity(key) is cls], table

    def set_in_component_priority_dict(self, name: Any, cls: type, priority: int | None) -> None:
        self._rewrite(name, {**self._split_table(name, cls)[1], cls: priority})

    def setdefault_in_component_priority_dict(self, name: Any, cls: type, priority: int | None) -> None:
        if not self._split_table(name, cls)[0]:
            self.set_in_component_priority_dict(name, cls, priority)

    def replace_in_component_priority_dict(
        self, name: Any, old_cls: type, new_cls: type, priority: int | None = None
    ) -> None:
        orders, rest = self._split_table(name, old_cls)
        if not orders or None in orders:
            raise KeyError(f"{old_cls} is not switched on in the setting {name}")
        self._rewrite(name, {**rest, new_cls: orders[-1] if priority is None else priority})

    # Copies

    def copy(self: _S) -> _S:
        return copy.deepcopy(self)

    def freeze(self) -> None:
        self.frozen = True

    def frozencopy(self: _S) -> _S:
        frozen = self.copy()
        frozen.freeze()
        return frozen

    def copy_to_dict(self) -> dict[Any, Any]:
        """Return plain nested dicts, with keys that JSON can hold."""
        return {
            key if key is None or isinstance(key, str | int | float) else str(key): (
                value.copy_to_dict() if isinstance(value, BaseSettings) else copy.deepcopy(value)
            )
            for key, value in self.items()
        }


class Settings(BaseSettings):
    """`BaseSettings` that start from the defaults. A default that is a dict keeps a priority for each of its keys."""

    def __init__(self, values: Any = None, priority: Priority = "project") -> None:
        super().__init__()
        for name, value in iter_default_settings():
            self.set(name, BaseSettings(value, "default") if isinstance(value, dict) else copy.copy(value), "default")
        self.update(values, priority)


def iter_default_settings() -> Iterable[tuple[str, Any]]:
    return _upper_case(default_settings)


def overridden_settings(settings: Mapping[Any, Any]) -> Iterable[tuple[str, Any]]:
    """Return the built-in settings, tables aside, whose value is not the default."""
    return [
        (name, settings[name])
        for name, default in iter_default_settings()
        if not isinstance(default, dict) and settings[name] != default
    ]


def quoted(value: Any) -> str:
    return f"this {type(value).__name__}, which may hold a password" if "@" in repr(value) else repr(value)


def _upper_case(module: object) -> list[tuple[str, Any]]:
    return [(name, getattr(module, name)) for name in dir(module) if name.isupper()]


def _identity(key: Any) -> Any:
    try:
        return load_object(key)
    except Exception:
        return key  # if the entry is switched on, the error is reported when it is built


def _warn_of_repeats(name: str, table: Iterable[Any]) -> None:
    spellings: dict[Any, list[Any]] = {}
    for key in table:
        spellings.setdefault(_identity(key), []).append(key)
    for *earlier, last in spellings.values():
        if earlier:
            logger.warning("%s names one component as %r and as %r. The last one counts", name, earlier[0], last)
