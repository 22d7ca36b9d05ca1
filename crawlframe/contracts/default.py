"""The built-in contracts."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from itemadapter import ItemAdapter, is_item

from crawlframe.contracts import Contract
from crawlframe.exceptions import ContractFail
from crawlframe.http import Request


class _Argument(Contract):
    """Sets an argument of the sample request to the rest of its line."""

    argument: str
    usage: str

    def adjust_request_args(self, args: dict[str, Any]) -> dict[str, Any]:
        with suppress(ValueError):
            if self.args:
                return args | {self.argument: self._value(args.get(self.argument))}
        raise ValueError(f"Write `@{self.name} {self.usage}`, not `@{' '.join([self.name, *self.args])}`")

    def _value(self, before: Any) -> Any:
        return self._line


class _JsonArgument(_Argument):
    usage = '{"name": "value"}'

    def _value(self, before: Any) -> Any:
        value = json.loads(self._line)
        if not isinstance(value, dict):
            raise ValueError(value)
        return value


class _PairArgument(_Argument):
    """Each line adds one pair."""

    usage = "NAME VALUE"

    def _value(self, before: Any) -> Any:
        return {**(before or {}), self.args[0]: self._line.removeprefix(self.args[0]).lstrip()}


class UrlContract(_Argument):
    """The sample page. A callback without one is not checked."""

    name = argument = "url"
    usage = "URL"

    def _value(self, before: Any) -> Any:
        return self.args[0]


class CallbackKeywordArgumentsContract(_JsonArgument):
    name = argument = "cb_kwargs"


class MetadataContract(_JsonArgument):
    name = argument = "meta"


class MethodContract(_Argument):
    name = argument = "method"
    usage = "METHOD"


class BodyContract(_Argument):
    name = argument = "body"
    usage = "TEXT"


class HeaderContract(_PairArgument):
    name, argument = "header", "headers"


class CookieContract(_PairArgument):
    name, argument = "cookie", "cookies"


class ReturnsContract(Contract):
    """`@returns items|requests [least [most]]`. Without numbers, there must be at least one."""

    name = "returns"

    def __init__(self, method: Callable[..., Any], *args: Any) -> None:
        super().__init__(method, *args)
        self.obj_name = str(args[0]) if args else ""
        bounds = args[1:]
        is_known = self.obj_name.removesuffix("s") in ("item", "request")
        if not is_known or len(bounds) > 2 or not all(str(bound).isdecimal() for bound in bounds):
            raise ValueError(f"Write `@returns items|requests [LEAST [MOST]]`, not `@returns {' '.join(args)}`")
        self.min_bound = int(bounds[0]) if bounds else 1
        self.max_bound = int(bounds[1]) if len(bounds) == 2 else math.inf

    def post_process(self, output: list[Any]) -> None:
        kind = self.obj_name.removesuffix("s")
        count = sum(isinstance(each, Request) if kind == "request" else is_item(each) for each in output)
        if self.min_bound <= count <= self.max_bound:
            return
        if self.max_bound == math.inf:
            expected = f"at least {self.min_bound}"
        else:
            expected = " to ".join(map(str, dict.fromkeys([self.min_bound, self.max_bound])))
        raise ContractFail(f"The callback gave {count} {kind}{'s' * (count != 1)}, but should give {expected}")


class ScrapesContract(Contract):
    """`@scrapes field ...`: every item has these fields."""

    name = "scrapes"

    def post_process(self, output: list[Any]) -> None:
        for item in filter(is_item, output):
            if missing := [field for field in self.args if field not in ItemAdapter(item)]:
                raise ContractFail(f"An item lacks {', '.join(missing)}: {item!r}")
