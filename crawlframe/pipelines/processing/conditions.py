"""Conditions on items, for the option `only` and the rules of classification."""

from __future__ import annotations

import operator
import re
import unicodedata
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from itemadapter import ItemAdapter

from crawlframe.pipelines.processing.fields import is_blank, scalars, value_at
from crawlframe.pipelines.processing.options import check_names, checked_path, flag

Test = Callable[[Any], bool]

# Letters and digits of the scripts that put spaces between words: those below Thai, and the extended Latin and Greek.
_WORD_LETTER = r"(?=[\x00-\u0dff\u1e00-\u1fff])[^\W_]"


def kind_test(only: Any) -> Test:
    """Return the test for `only`: an item class, its name, conditions, a function, or a list of alternatives."""
    if isinstance(only, list | tuple) and only:
        tests = list(map(kind_test, only))
        return lambda item: any(test(item) for test in tests)
    if isinstance(only, type):
        if not ItemAdapter.is_item_class(only):
            raise ValueError(f"{only.__name__} is not an item class")
        return lambda item: isinstance(item, only)
    if isinstance(only, str) and only.isidentifier():
        return lambda item: any(each.__name__ == only for each in type(item).__mro__)
    if callable(only) or (isinstance(only, Mapping) and only):
        return item_test(only)
    raise ValueError(f"only must be an item class, its name, a dict of conditions or a list of those, not {only!r}")


def item_test(conditions: Any) -> Test:
    """Return the test for a function of the item, or a dict of conditions by field, all of which must hold."""
    if callable(conditions):
        return lambda item: bool(conditions(item))
    if not conditions:
        raise ValueError("a dict of conditions is empty")
    tests = [(checked_path(path), test) for path, wanted in conditions.items() for test in _field_tests(wanted)]
    return lambda item: all(test(value_at(item, path)) for path, test in tests)


def _field_tests(wanted: Any) -> list[Test]:
    if not isinstance(wanted, Mapping):
        wanted = {"equals": wanted}
    if not wanted:
        raise ValueError("a field's condition is empty")
    check_names(wanted, [*_VALUE_TESTS, "present"], "condition")
    tests = [for_any(_VALUE_TESTS[name](argument)) for name, argument in wanted.items() if name != "present"]
    if "present" in wanted:
        is_wanted = flag(wanted, "present")
        tests.append(lambda value: is_blank(value) is not is_wanted)
    return tests


def for_any(test: Test) -> Test:
    return lambda value: any(map(test, scalars(value)))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def _equals(wanted: Any) -> Test:
    """Return a test for equality. In a CSV or XML feed everything is text, so 7 and "7" are equal."""
    values = _listed(wanted)
    texts = set(map(str, values))
    return lambda value: value in values or str(value) in texts


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def contains(keywords: Any) -> Test:
    """Return a test for any of the keywords, in any case. In scripts that have spaces, it must be a whole word."""
    words = _listed(keywords)
    if not words or not all(isinstance(word, str) and word.strip() for word in words):
        raise ValueError(f"keywords must be a text or a list of texts, not {keywords!r}")
    search = re.compile("|".join(_whole_word(_folded(word)) for word in words)).search
    return lambda value: isinstance(value, str) and search(_folded(value)) is not None


def _whole_word(word: str) -> str:
    before = f"(?<!{_WORD_LETTER})" if re.match(_WORD_LETTER, word[0]) else ""
    after = f"(?!{_WORD_LETTER})" if re.match(_WORD_LETTER, word[-1]) else ""
    return before + re.escape(word) + after


def _matches(pattern: Any) -> Test:
    try:
        search = re.compile(pattern).search
        search("")
    except (re.error, TypeError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression for text: {error}") from None
    return lambda value: value is not None and search(str(value)) is not None


def _number(value: Any) -> Decimal | None:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return None if number.is_nan() else number


def _bound(compare: Callable[[Any, Any], bool]) -> Callable[[Any], Test]:
    def read(limit: Any) -> Test:
        if (bound := _number(limit)) is None:
            raise ValueError(f"min and max must be numbers, not {limit!r}")
        return lambda value: (number := _number(value)) is not None and compare(number, bound)

    return read


_VALUE_TESTS: dict[str, Callable[[Any], Test]] = {
    "contains": contains,
    "equals": _equals,
    "matches": _matches,
    "max": _bound(operator.le),
    "min": _bound(operator.ge),
}
