"""Another import path of these functions of `crawlframe.redaction`, for programs that use it."""

from crawlframe.redaction import shown_value, split_login, without_passwords

__all__ = ["shown_value", "split_login", "without_passwords"]
