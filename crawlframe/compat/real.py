"""Making way for the alias where the real Scrapy is installed, as it is beside most plugins."""

from __future__ import annotations

import sys
from types import FunctionType, ModuleType

# itemadapter imports Scrapy whenever it can, and only to recognise its items.
_NOT_USERS = ("scrapy", "itemadapter")


def forget_real_scrapy() -> None:
    """Take Scrapy out of `sys.modules`. Refuse if a module uses it, since its classes and ours would then be mixed."""
    loaded = [name for name in sys.modules if _is_scrapy(name)]
    if not loaded:
        return
    if users := [name for name, module in list(sys.modules.items()) if _uses_scrapy(name, module)]:
        raise RuntimeError(
            f"Scrapy is imported already, by {', '.join(sorted(users)[:3])}. "
            "Call crawlframe.compat.install() before anything imports it"
        )
    for name in loaded:
        del sys.modules[name]


def _uses_scrapy(name: str, module: object) -> bool:
    if name.partition(".")[0] in _NOT_USERS or not issubclass(type(module), ModuleType):
        return False
    return any(map(_comes_from_scrapy, list(vars(module).values())))


def _comes_from_scrapy(value: object) -> bool:
    kind = type(value)  # `isinstance` would set off lazy proxies
    if issubclass(kind, ModuleType):
        return _is_scrapy(vars(value).get("__name__"))
    return _is_scrapy(getattr(value if issubclass(kind, type | FunctionType) else kind, "__module__", None))


def _is_scrapy(module_name: object) -> bool:
    return isinstance(module_name, str) and module_name.partition(".")[0] == "scrapy"
