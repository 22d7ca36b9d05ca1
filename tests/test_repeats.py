"""A repeated exception is shown once."""

import io
import logging

import pytest

from crawlframe.settings import Settings
from crawlframe.utils.log import fold_repeats


def logged(faults, level=logging.INFO, name="crawlframe.core.scraper", **settings):
    handler = logging.StreamHandler(io.StringIO())
    handler.setLevel(level)
    fold_repeats(handler, Settings(settings))
    logger = logging.Logger(name)
    logger.addHandler(handler)
    for number, fault in enumerate(faults, 1):
        try:
            fault()
        except Exception:
            logger.exception("Page %d of 100%%", number)
    return handler.stream.getvalue()


def missing():
    raise KeyError(object())


def test_repeats_get_a_line_at_each_power_of_ten():
    log = logged([missing] * 1000)
    assert log.count("Traceback") == 1
    assert [line for line in log.splitlines() if line.startswith("Page")] == [
        "Page 1 of 100%",
        "Page 2 of 100%: the same KeyError as before, 2 times now. Further ones are only counted",
        "Page 10 of 100%: the same KeyError as before, 10 times now",
        "Page 100 of 100%: the same KeyError as before, 100 times now",
        "Page 1000 of 100%: the same KeyError as before, 1,000 times now",
    ]


def test_a_debug_log_names_every_page():
    log = logged([missing] * 5, logging.DEBUG)
    assert (log.count("Traceback"), log.count("Page ")) == (1, 5)


def test_another_line_or_type_is_another_exception():
    def convert(value):
        return lambda: int(value)

    assert logged([missing, convert("x"), convert(None), convert("y"), missing]).count("Traceback") == 3


@pytest.mark.parametrize("options", [{"name": "tea"}, {"LOG_REPEATED_TRACEBACKS": True}])
def test_the_users_own_records_are_left_alone_as_all_are_by_a_setting(options):
    assert logged([missing] * 3, **options).count("Traceback") == 3


def test_a_group_of_exceptions_is_shown_once_too():
    handler = logging.StreamHandler(io.StringIO())
    fold_repeats(handler, Settings())
    text = """\
  + Exception Group Traceback (most recent call last):
  |   File "tea.py", line 9, in parse
  |     async with asyncio.TaskGroup() as group:
  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "tea.py", line 14, in price
    |     return prices[name]
    | KeyError: {}
    +------------------------------------"""
    for number in range(3):
        handler.handle(logging.makeLogRecord({"name": "crawlframe.core", "exc_text": text.format(number)}))
    log = handler.stream.getvalue()
    assert (log.count("Exception Group"), log.count("the same KeyError as before")) == (1, 1)
