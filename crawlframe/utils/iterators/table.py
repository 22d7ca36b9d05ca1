"""The former place of `crawlframe.reading.table`."""

from crawlframe.reading.table import (
    DELIMITERS,
    SAMPLED_ROWS,
    Record,
    count_titles,
    likely_delimiters,
    records_of_lines,
    sample,
    split_separator_line,
)

__all__ = [
    "DELIMITERS",
    "SAMPLED_ROWS",
    "Record",
    "count_titles",
    "likely_delimiters",
    "records_of_lines",
    "sample",
    "split_separator_line",
]
