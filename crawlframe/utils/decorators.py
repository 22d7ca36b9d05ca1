"""Decorators that make a function return a Deferred."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.threads import deferToThread

from crawlframe.utils.defer import mustbe_deferred


def defers(func: Callable[..., Any]) -> Callable[..., Deferred[Any]]:
    return wraps(func)(lambda *args, **kwargs: mustbe_deferred(func, *args, **kwargs))


def inthread(func: Callable[..., Any]) -> Callable[..., Deferred[Any]]:
    return wraps(func)(lambda *args, **kwargs: deferToThread(func, *args, **kwargs))
