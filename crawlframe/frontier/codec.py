"""Turning requests and other values into bytes for a job directory, and back exactly."""

from __future__ import annotations

import pickle
import zlib
from io import BytesIO
from types import MemberDescriptorType
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlframe._internal.tracebacks import describe
from crawlframe.http import Request
from crawlframe.utils.misc import load_object
from crawlframe.utils.python import global_object_name

if TYPE_CHECKING:
    from crawlframe.spiders import Spider

# The first byte tells whether a value is plain data. A CRC-32 and a pickle follow.
_PLAIN, _OBJECTS = b"P", b"O"
_KINDS = _PLAIN + _OBJECTS
_PROTOCOL = 5
_ANY_URL = "http://a/"  # one that is quick to check. The stored URL takes its place as it is
_SPIDER = "crawlframe.frontier.codec", "the_spider"

# What the constructor of a request sets, or what is only cached. Any other attribute is stored under its name.
_REQUEST_ATTRIBUTES = frozenset(
    {"_url", "method", "_headers", "_body", "_cookies", "meta", "_encoding", "priority", "dont_filter", "_flags"}
    | {"_cb_kwargs", "callback", "errback", "_fingerprint", "_parsed_url"}
)


class Unserializable(ValueError):
    """The value cannot be written, or would not come back."""


class Record(NamedTuple):
    """A stored request. The names of its callbacks stand apart, so that they can be checked without reading it."""

    callback: str | None
    errback: str | None
    data: bytes


def the_spider() -> None:
    """Stands for the spider in a pickle, so that a method in `cb_kwargs` comes back bound to the spider at hand."""


class _Pickler(pickle.Pickler):
    spider: object = None
    kind = _PLAIN

    def reducer_override(self, obj: object) -> Any:
        self.kind = _OBJECTS  # plain data never comes here
        return (the_spider, ()) if obj is self.spider else NotImplemented


class _Unpickler(pickle.Unpickler):
    spider: object = None

    def find_class(self, module: str, name: str) -> Any:
        return (lambda: self.spider) if (module, name) == _SPIDER else super().find_class(module, name)


class Codec:
    def __init__(self, spider: Spider | None) -> None:
        self._spider = spider
        self._names: dict[object, str] = {}

    def dumps(self, value: Any) -> bytes:
        file = BytesIO()
        pickler = _Pickler(file, _PROTOCOL)
        pickler.spider = self._spider
        try:
            pickler.dump(value)
            body = file.getvalue()
            data = pickler.kind + zlib.crc32(body).to_bytes(4, "big") + body
            if pickler.kind is _OBJECTS:  # many an exception, for one, is written and then cannot be read
                self.loads(data)
        except Exception as error:
            raise Unserializable(describe(error)) from None
        return data

    def dumps_item(self, item: Any) -> bytes:
        """An item whose class is local to a function comes back as a dict."""
        try:
            return self.dumps(item)
        except Unserializable:
            from itemadapter import ItemAdapter

            return self.dumps(ItemAdapter(item).asdict())

    def can_store(self, value: Any) -> bool:
        try:
            return type(value) in (int, float, str) or bool(self.dumps(value))
        except Unserializable:
            return False

    def loads(self, data: bytes) -> Any:
        body = data[5:]
        if zlib.crc32(body).to_bytes(4, "big") != data[1:5] or not body or data[0] not in _KINDS:
            raise ValueError("its stored bytes are damaged")
        if data[:1] == _PLAIN:
            return pickle.loads(body)
        unpickler = _Unpickler(BytesIO(body))
        unpickler.spider = self._spider
        return unpickler.load()

    def encode(self, request: Request) -> Record:
        callback, errback = self._name_of(request.callback), self._name_of(request.errback)
        headers, own = request._headers, vars(request)
        fields = [
            *(request.url, request.method, headers and headers.as_given(), request.body, request._cookies),
            *(request.meta, request.encoding, request.priority, request.dont_filter),
            *(request._flags, request._cb_kwargs),
        ]
        cls = type(request)
        if cls is not Request or not own.keys() <= _REQUEST_ATTRIBUTES:
            others = {name: value for name, value in own.items() if name not in _REQUEST_ATTRIBUTES}
            fields += _path_of(cls), others | _slots_of(request)
        return Record(callback, errback, self.dumps(fields))

    def decode(self, record: Record) -> Request:
        url, method, headers, body, cookies, meta, encoding, priority, dont_filter, flags, cb_kwargs, *rest = (
            self.loads(record.data)
        )
        cls, others = (load_object(rest[0]), rest[1]) if rest else (Request, {})
        callback, errback = (getattr(self._spider, name) if name else None for name in record[:2])
        # A subclass's constructor has done its work once. Its result is all in the attributes.
        request: Request = cls.__new__(cls)
        Request.__init__(request, _ANY_URL, callback, method, headers, body or None, cookies, None, encoding, priority)
        request._url, request.meta, request.dont_filter, request.errback = url, meta, dont_filter, errback
        request._flags, request._cb_kwargs = flags, cb_kwargs
        for name, value in others.items():
            object.__setattr__(request, name, value)
        return request

    def _name_of(self, callback: Any) -> str | None:
        if callback is None:
            return None
        spider, function = self._spider, getattr(callback, "__func__", callback)
        if (name := self._names.get(id(function))) is None:
            # A decorator may have given the function another name than it has in the class.
            members = (pair for cls in type(spider).__mro__ for pair in vars(cls).items())
            name = next((name for name, each in members if getattr(each, "__func__", each) is function), "")
            if name:
                self._names[id(function)] = name
        if not name or getattr(spider, name) != callback:
            raise Unserializable(f"{getattr(callback, '__qualname__', callback)} is not a method of the spider")
        return name


def _path_of(cls: type) -> str:
    path = global_object_name(cls)
    try:
        if load_object(path) is cls:
            return path
    except (ImportError, NameError):
        pass
    raise Unserializable(f"its class {path} cannot be imported")


def _slots_of(request: Request) -> dict[str, Any]:
    names = [
        name for cls in type(request).__mro__ for name, each in vars(cls).items() if type(each) is MemberDescriptorType
    ]
    return {name: getattr(request, name) for name in names if hasattr(request, name)}
