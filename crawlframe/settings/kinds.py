"""The kinds of value that settings take. `default_settings` annotates its settings with them."""

import codecs
import logging
import math
import os
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from crawlframe.settings.convert import to_bool, to_dict, to_dict_or_list, to_list


class Must(NamedTuple):
    """What a value must `be`, in words, and a `test` that raises or returns False for any other value."""

    be: str
    test: Callable[[Any], Any]

    def is_met_by(self, value: Any) -> bool:
        try:
            return self.test(value) is not False
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
            return False


def _level(value: Any) -> int:
    from crawlframe.utils.log import level_number  # that module needs the settings

    return level_number(value)


Anything = Annotated[Any, Must("anything", lambda value: True)]
Switch = Annotated[bool | None, Must("True, False, 1 or 0", lambda value: to_bool(value) is not None)]
Number = Annotated[float | None, Must("a number", lambda value: not math.isnan(float(value)))]
Amount = Annotated[Number, Must("0 or more", lambda value: float(value) >= 0)]
Count = Annotated[Number, Must("1 or more", lambda value: float(value) >= 1)]
Port = Annotated[int | None, Must("a port, from 0 to 65535", lambda value: 0 <= int(value) < 65536)]
Text = Annotated[str | None, Must("text", lambda value: isinstance(value, str | bytes | os.PathLike) or value is False)]
Line = Annotated[str | None, Must("one line of text", lambda value: len(value.splitlines()) <= 1)]
List = Annotated[list[Any], Must("a list", to_list)]
Dict = Annotated[dict[Any, Any] | None, Must("a dict or a JSON object", to_dict)]
Fields = Annotated[Any, Must("a list or a dict", to_dict_or_list)]
Class = Annotated[
    Any, Must("a class or its dotted path", lambda value: callable(value) or not value or "." in value.strip("."))
]
LogLevel = Annotated[str, Must("DEBUG, INFO, WARNING, ERROR or CRITICAL", _level)]
LogFormat = Annotated[str, Must("a format with the placeholders of logging", logging.Formatter)]
Encoding = Annotated[str | None, Must("the name of an encoding", codecs.lookup)]
Statuses = Annotated[
    list[int], Must("a list of HTTP statuses", lambda value: all(0 <= int(each) < 1000 for each in to_list(value)))
]
Address = Annotated[Any, Must("a host, or a host and a port", lambda value: isinstance(value, str) or len(value) == 2)]

OF_TYPE: dict[type, Any] = {bool: Switch, int: Amount, float: Amount, str: Text, list: List}


def unmet(kind: Any, value: Any) -> str | None:
    """Return what a value of that kind must be and this one is not, or None if it is fine."""
    return next((must.be for must in kind.__metadata__ if not must.is_met_by(value)), None)
