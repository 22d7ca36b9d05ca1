"""How a crawl ended: its verdict and exit status, a summary for a person, and a report for a program."""

from crawlframe.summary.record import Case, Ending, FieldFill, Outcome, Output

__all__ = ["Case", "Ending", "FieldFill", "Outcome", "Output"]
