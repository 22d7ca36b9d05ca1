"""Spider contracts: lines such as `@returns items 1` in a callback's docstring, checked against a sample page."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any
from unittest import TestCase, TestResult

from crawlframe._internal.components import name_of
from crawlframe._internal.outputs import is_asynchronous, iterate
from crawlframe._internal.tracebacks import user_traceback
from crawlframe.exceptions import ContractError
from crawlframe.http import Request
from crawlframe.settings.spelling import did_you_mean
from crawlframe.utils.misc import arg_to_iter

if TYPE_CHECKING:
    from crawlframe.spiders import Spider

_Callback = Callable[..., Any]

_LINE = re.compile(r"^[ \t]*@(\w+)(?!\S)(.*)", re.MULTILINE)


class Contract:
    """`args` are the words after `@name`. A subclass may define `pre_process(response)` and `post_process(output)`."""

    name: str
    request_cls: type[Request] | None = None

    def __init__(self, method: _Callback, *args: Any) -> None:
        self.args: tuple[Any, ...] = args
        self._line = " ".join(map(str, args))
        self.testcase_pre = _Check(method, f"@{self.name} pre-hook")
        self.testcase_post = _Check(method, f"@{self.name} post-hook")

    def adjust_request_args(self, args: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of the sample request, changed or not."""
        return args

    def add_pre_hook(self, request: Request, results: TestResult) -> Request:
        if hook := getattr(self, "pre_process", None):
            _wrap_callback(request, before=partial(self.testcase_pre.judge, results, hook))
        return request

    def add_post_hook(self, request: Request, results: TestResult) -> Request:
        if hook := getattr(self, "post_process", None):
            _wrap_callback(request, after=partial(self.testcase_post.judge, results, hook))
        return request


class ContractsManager:
    """Turns the docstrings of callbacks into sample requests, whose outcomes go to a unittest result."""

    def __init__(self, contracts: Iterable[type[Contract]]) -> None:
        self.contracts: dict[str, type[Contract]] = {}
        for contract in contracts:
            if not (isinstance(contract, type) and issubclass(contract, Contract) and hasattr(contract, "name")):
                raise ContractError(f"{name_of(contract)} must be a subclass of Contract with a `name`")
            self.contracts[contract.name] = contract

    def tested_methods_from_spidercls(self, spidercls: type[Spider]) -> list[str]:
        methods = inspect.getmembers(spidercls, inspect.isroutine)
        return [name for name, method in methods if any(word in self.contracts for word, _ in _lines(method))]

    def extract_contracts(self, method: _Callback) -> list[Contract]:
        contracts = []
        for name, rest in _lines(method):
            if name not in self.contracts:
                hint = did_you_mean(name, self.contracts) or " Add its class to SPIDER_CONTRACTS."
                raise ValueError(f"There is no contract @{name}.{hint}")
            contracts.append(self.contracts[name](method, *rest.split()))
            contracts[-1]._line = rest.strip()  # with its spaces as they are
        return contracts

    def from_spider(self, spider: Spider, results: TestResult) -> list[Request]:
        requests = []
        for name in self.tested_methods_from_spidercls(type(spider)):
            method = getattr(spider, name)
            try:
                if request := self.from_method(method, results):
                    requests.append(request)
            except Exception as error:
                _Check(method, "contract").add_error(results, error)
        return requests

    def from_method(self, method: _Callback, results: TestResult) -> Request | None:
        """Return the callback's sample request, or None if no contract names a URL."""
        contracts = self.extract_contracts(method)
        request_cls = next((each.request_cls for each in reversed(contracts) if each.request_cls), Request)
        args = _default_arguments(request_cls) | {"callback": method, "dont_filter": True}
        for contract in contracts:
            args = contract.adjust_request_args(args)
            if args is None:
                raise TypeError(f"{name_of(contract)}.adjust_request_args returned None. Is `return args` missing?")
        if not args.get("url"):
            return None
        request = request_cls(**args)
        for contract in reversed(contracts):
            request = contract.add_pre_hook(request, results)
        for contract in contracts:
            request = contract.add_post_hook(request, results)
        # What the callback gives is only checked: the crawl does not get it.
        _wrap_callback(request, after=list.clear, failed=partial(_Check(method, "callback").add_error, results))
        request.errback = lambda failure: _Check(method, "errback").add_error(results, failure.value)
        return request


class _Check(TestCase):
    """One line of the report."""

    def __init__(self, method: _Callback, step: str) -> None:
        super().__init__()
        spider = getattr(method, "__self__", None)
        self._title = f"[{getattr(spider, 'name', '')}] {method.__name__} ({step})"

    def __str__(self) -> str:
        return self._title

    def judge(self, results: TestResult, hook: _Callback, value: Any) -> None:
        results.startTest(self)
        try:
            _refuse_if_unfinished(hook, hook(value))
        except AssertionError as error:
            results.addFailure(self, _exc_info(error))
        except Exception as error:
            self.add_error(results, error)
        else:
            results.addSuccess(self)
        finally:
            results.stopTest(self)

    def add_error(self, results: TestResult, error: BaseException) -> None:
        results.addError(self, _exc_info(error))


def _refuse_if_unfinished(hook: _Callback, result: Any) -> None:
    """None of such a hook's checks has run, so it would always pass."""
    if inspect.iscoroutine(result):
        result.close()
    elif not (inspect.isgenerator(result) or inspect.isasyncgen(result)):
        return
    raise TypeError(f"{name_of(hook)} must be a plain def, with no `async` and no `yield`")


def _exc_info(error: BaseException) -> Any:
    return type(error), error, user_traceback(error)


def _lines(method: _Callback) -> list[tuple[str, str]]:
    return _LINE.findall(method.__doc__ or "")


def _default_arguments(request_cls: type[Request]) -> dict[str, Any]:
    parameters = inspect.signature(request_cls).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _wrap_callback(
    request: Request,
    before: Callable[[Any], object] | None = None,
    after: Callable[[list[Any]], object] | None = None,
    failed: Callable[[Exception], object] | None = None,
) -> None:
    """Make the callback give a list, or a coroutine for one. `failed` takes the place of raising."""
    callback = request.callback
    assert callback is not None

    def finish(output: list[Any]) -> list[Any]:
        if after is not None:
            after(output)
        return output

    def fail(error: Exception) -> list[Any]:
        if failed is None:
            raise error
        failed(error)
        return []

    async def finish_later(output: Any) -> list[Any]:
        try:
            return finish([each async for each in iterate(output)])
        except Exception as error:
            return fail(error)

    @wraps(callback)  # middlewares read its signature
    def wrapped(response: Any, **kwargs: Any) -> Any:
        try:
            if before is not None:
                before(response)
            output = callback(response, **kwargs)
            return finish_later(output) if is_asynchronous(output) else finish(list(arg_to_iter(output)))
        except Exception as error:
            return fail(error)

    request.callback = wrapped
