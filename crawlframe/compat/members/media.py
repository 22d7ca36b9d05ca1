"""Subclasses of the media pipelines from when their hooks were plain functions, and not coroutines.

A plain override cannot await what `super()` gives, so for it the built-in hook gives a value or a Deferred, as then.
"""

from __future__ import annotations

import inspect
from typing import Any

from crawlframe._internal.waiting import as_deferred, begin, taskless, wait_for
from crawlframe.compat.subclasses import Method, keep_older_form, overrides, wrap_inherited
from crawlframe.http import Request

# These call each other, so they are plain together or not at all.
_STORING_HOOKS = ("media_downloaded", "file_downloaded", "image_downloaded")


class OldMediaPipeline:
    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        for name, default in vars(_DefaultHooks).items():
            if inspect.isfunction(default) and getattr(getattr(cls, name), "__isabstractmethod__", False):
                setattr(cls, name, default)
        keep_older_form(cls, "inc_stats", "spider status")
        for name in ("process_item", "media_to_download"):
            if _is_plain(cls, name):
                wrap_inherited(cls, name, _giving_deferred)
        if _stores_plainly(cls):
            for name in _STORING_HOOKS:
                wrap_inherited(cls, name, _giving_value)
            wrap_inherited(cls, "_persist", _in_background)
            wrap_inherited(cls, "_fetch", _awaiting_uploads)


class _DefaultHooks:
    """A subclass of `MediaPipeline` itself could leave these out. It then gets the responses as its results."""

    def media_to_download(self, request: Request, info: Any, *, item: Any = None) -> None:
        return None

    def media_downloaded(self, response: Any, request: Request, info: Any, *, item: Any = None) -> Any:
        return response

    def media_failed(self, failure: Any, request: Request, info: Any) -> Any:
        return failure

    def file_path(self, request: Request, response: Any = None, info: Any = None, *, item: Any = None) -> None:
        return None


def _is_plain(cls: type, name: str) -> bool:
    """Return whether the project overrides the hook, and nowhere with a coroutine."""
    return overrides(cls, name) and not _is_awaited(cls, name)


def _is_awaited(cls: type, name: str) -> bool:
    return any(overrides(base, name) and inspect.iscoroutinefunction(getattr(base, name)) for base in cls.__mro__)


def _stores_plainly(cls: type) -> bool:
    is_plain = any(_is_plain(cls, name) for name in _STORING_HOOKS)
    return is_plain and not any(_is_awaited(cls, name) for name in _STORING_HOOKS)


def _giving_deferred(hook: Method) -> Method:
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        work = hook(self, *args, **kwargs)
        return as_deferred(work) if _is_plain(type(self), hook.__name__) else work

    return call


def _giving_value(hook: Method) -> Method:
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        work = hook(self, *args, **kwargs)
        if not _stores_plainly(type(self)):
            return work
        outcome = begin(work)
        if not outcome.done:  # an override further in has given a Deferred
            return as_deferred(outcome)
        try:
            next(outcome.__await__())
        except StopIteration as stop:
            return stop.value

    return call


def _in_background(persist: Method) -> Method:
    """The checksum is known before a remote store has the file, so a plain hook need not wait for that."""

    def call(self: Any, request: Request, path: str, buf: Any, info: Any, **options: Any) -> Any:
        from crawlframe.pipelines.stores import checksum_of

        if not _stores_plainly(type(self)):
            return persist(self, request, path, buf, info, **options)
        checksum = checksum_of(buf)
        upload = begin(persist(self, request, path, buf, info, at_once=True, **options))
        if upload.done:
            return upload
        self._stored_as[request] = path
        _uploads_of(self).setdefault(request, []).append(upload)
        return wait_for(checksum)

    return call


def _awaiting_uploads(fetch: Method) -> Method:
    """The item still waits for its files, and an upload that fails is still that file's failure."""

    @taskless
    async def call(self: Any, request: Request, *args: Any) -> Any:
        try:
            return await fetch(self, request, *args)
        finally:
            for upload in _uploads_of(self).pop(request, ()):
                await upload

    return call


def _uploads_of(pipeline: Any) -> dict[Request, list[Any]]:
    uploads: dict[Request, list[Any]] = vars(pipeline).setdefault("_uploads_under_way", {})
    return uploads
