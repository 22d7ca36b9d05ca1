"""The names under which a recording knows a spider's methods, rules and classes."""

from __future__ import annotations

from typing import Any

from crawlframe.crawler.inspection import rules_of
from crawlframe.http import Request
from crawlframe.settings.spelling import did_you_mean
from crawlframe.spiders import Spider
from crawlframe.valuetypes import imported_class


class ReplayError(ValueError):
    """A recording cannot be used."""


class Names:
    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._names: dict[int, str] = {}
        for cls in reversed(type(spider).__mro__):
            for name, member in vars(cls).items():
                function = (
                    getattr(member, "__func__", member) if isinstance(member, classmethod | staticmethod) else member
                )
                if callable(function) and (
                    id(function) not in self._names or name == getattr(function, "__name__", "")
                ):
                    self._names[id(function)] = name

    def method_name(self, method: Any) -> str | None:
        name = self._names.get(id(getattr(method, "__func__", method)))
        return name if name and getattr(self._spider, name, None) == method else None

    def callback_name(self, callback: Any) -> str | None:
        """Give a method's name, or for any other function a description in angle brackets."""
        if callback is None:
            return None
        function = getattr(callback, "func", callback)  # of a partial
        return self.method_name(callback) or f"<{getattr(function, '__name__', type(function).__name__).strip('<>')}>"

    def rule_name(self, request: Request) -> str | None:
        """Name a CrawlSpider's rule by its callback, since its number changes when another is added."""
        rules = rules_of(self._spider)
        number = request.meta.get("rule", -1)
        if self.callback_name(request.callback) != "_callback" or number not in range(len(rules)):
            return None
        return self.callback_name(rules[number].callback) or "<follow>"

    def method(self, name: str | None) -> Any:
        if name is None:
            return None
        if name.startswith("<"):
            raise ReplayError(f"its callback {name} is no method of the spider, and no recorded page asks for it now")
        if not callable(method := getattr(self._spider, name, None)):
            hint = did_you_mean(name, self._names.values())
            raise ReplayError(f"the spider has no method {name}.{hint} If it was renamed, add --rename {name}=NEW")
        return method

    def class_at(self, path: str) -> Any:
        """Find a class among those that are imported. One that has moved is found in the spider's module."""
        moved = f"{type(self._spider).__module__}:{path.partition(':')[2]}"
        if found := imported_class(path) or imported_class(moved):
            return found
        raise ReplayError(f"it needs the class {path}, which the spider no longer imports. Record the page again")
