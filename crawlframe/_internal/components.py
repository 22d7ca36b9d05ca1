"""Loading a component: import it, build it, hold it to its contract, and adapt its hooks once."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from crawlframe._internal.tracebacks import blame
from crawlframe.exceptions import ContractError, NotConfigured
from crawlframe.interfaces import ALL
from crawlframe.settings.spelling import did_you_mean
from crawlframe.utils.misc import build_from_crawler, load_object
from crawlframe.utils.python import global_object_name

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger("crawlframe.components")

_TYPO_CUTOFF = 0.9
# Hooks that are also called under the name that they had before.
_OLDER_NAMES = {"process_start": "process_start_requests"}


def name_of(component: Any) -> str:
    """Return the dotted path of a component, however a setting names it."""
    if isinstance(component, str):
        return component
    return global_object_name(component if hasattr(component, "__qualname__") else type(component))


def is_built_in(member: Any) -> bool:
    """Return whether a class, function or method is crawlframe's own."""
    return (getattr(member, "__module__", None) or "").startswith("crawlframe.")


def build_component(cls: Any, crawler: Crawler | None, settings: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Build a component through its `from_crawler`, or else the older `from_settings`, or else by calling the class."""
    if crawler is not None and hasattr(cls, "from_crawler"):
        return build_from_crawler(cls, crawler, *args, **kwargs)
    if not hasattr(cls, "from_settings"):
        return cls(*args, **kwargs)
    component = cls.from_settings(settings, *args, **kwargs)
    if component is None:
        raise TypeError(f"{name_of(cls)}.from_settings returned None. Is a `return` missing?")
    return component


def load_component(
    crawler: Crawler,
    setting: str,
    contract: Any,
    path: Any = None,
    build: Callable[[Any], Any] | None = None,
) -> Any:
    """Build the class that `setting` names, or its entry `path`, by `build_component` or else `build(cls)`."""
    path = crawler.settings[setting] if path is None else path
    with blame(f"Cannot load {name_of(path)} (from {setting})"):
        cls = load_object(path)
        _warn_if_built_on_scrapy(cls)
        component = build(cls) if build else build_component(cls, crawler, crawler.settings)
        check_contract(component, contract, strict=crawler.settings.getbool("STRICT_COMPONENTS"))
    return component


def _warn_if_built_on_scrapy(cls: Any) -> None:
    """Under the alias no class is Scrapy's. Without it, such a component knows neither our requests nor our signals."""
    if any(base.__module__.startswith("scrapy.") for base in getattr(cls, "__mro__", ())):
        logger.warning(
            "%s is built on the real Scrapy. For it to work with crawlframe, call "
            "crawlframe.compat.install(scrapy_defaults=False) at the top of the settings",
            name_of(cls),
        )


def load_components(crawler: Crawler, setting: str, contract: Any) -> list[Any]:
    """Build the components of a table in order, without those that are switched off."""
    components = []
    for path in crawler.settings.component_list(setting):
        if (setting, name_of(path)) in crawler.left_out:
            continue
        try:
            components.append(load_component(crawler, setting, contract, path))
        except NotConfigured as reason:
            if reason.args:
                logger.warning("Disabled %s: %s", name_of(path), reason.args[0], extra={"crawler": crawler})
    return components


def check_contract(component: Any, contract: Any, *, strict: bool = True) -> None:
    """Raise ContractError if a component, or its class, lacks a method that it needs.

    One whose optional hooks are all absent, or misspelt, can run though it does nothing. Unless `strict`, that is
    only warned about.
    """
    breach = _breach(component, contract)
    if breach is None:
        return
    message = f"{name_of(component)} does not keep the contract {contract.__name__}: {breach}"
    is_stub = all(name.startswith("_") for name in dir(component))  # it has nothing that could be lost
    if (strict and not is_stub) or required_methods(contract):
        raise ContractError(message)
    logger.warning(message)


def required_methods(contract: Any) -> list[str]:
    optional = contract.queryTaggedValue("optional", ())
    return [] if optional == ALL else [name for name in contract.names() if name not in optional]


def _breach(component: Any, contract: Any) -> str | None:
    methods = list(contract.names())
    missing = [name for name in methods if not _has_hook(component, name)]
    expected = set(required_methods(contract))
    if contract.providedBy(component):
        expected.update(contract.queryTaggedValue("required_if_declared", ()))
    if required := [name for name in missing if name in expected]:
        return "it has no method " + ", ".join(f"{name}()" for name in required)
    if missing and (typo := _typo(component, missing, methods)):
        return typo
    # A component that does nothing but listen to signals connects to them in `from_crawler`.
    if methods and len(missing) == len(methods) and not hasattr(component, "from_crawler"):
        return "it has none of the methods " + ", ".join(f"{name}()" for name in missing)
    return None


def _has_hook(component: Any, name: str) -> bool:
    return any(callable(getattr(component, each, None)) for each in (name, _OLDER_NAMES.get(name, name)))


def _typo(component: Any, missing: list[str], methods: list[str]) -> str | None:
    """Find a hook that would never be called, because its name is a letter or two off."""
    if name_of(component).startswith("crawlframe."):
        return None
    if hasattr(component, "from_crawler"):  # a `closed_spider` may well be a signal's receiver
        missing = [hook for hook in missing if hook.startswith("process_")]
    for name in dir(component):
        # A longer name that contains the hook's, such as `process_items`, may well be a helper beside other hooks.
        is_helper = len(missing) < len(methods) and any(hook in name for hook in methods)
        if name.startswith("_") or name in methods or is_helper:
            continue
        if hint := did_you_mean(name, missing, _TYPO_CUTOFF):
            return f"it has a method {name}(), which nothing calls.{hint}"
    return None


def bind_hook(crawler: Crawler | None, component: Any, name: str, arguments: int) -> Callable[..., Any] | None:
    """Return a component's hook as a callable of that many arguments, supplying the spider where it takes one."""
    method: Callable[..., Any] | None = getattr(component, name, None)
    if method is None:
        return None
    signature = inspect.signature(method)
    plain = [None] * arguments
    # Built-in hooks accept a spider only for the sake of subclasses that pass one to `super()`.
    if accepts(signature, *plain) and (is_built_in(method) or "spider" not in signature.parameters):
        return method
    if "spider" in signature.parameters and accepts(signature, *plain, spider=None):
        return lambda *args: method(*args, spider=crawler and crawler.spider)
    if accepts(signature, *plain, None):
        return lambda *args: method(*args, crawler and crawler.spider)
    raise ContractError(
        f"{name_of(component)}.{name}{signature} cannot be called: "
        f"it must take {arguments} argument{'s' * (arguments != 1)}, and may take the spider after that"
    )


def accepts(signature: inspect.Signature, *args: object, **kwargs: object) -> bool:
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True
