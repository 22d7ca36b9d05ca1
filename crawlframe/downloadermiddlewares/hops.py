"""For middlewares that make retries and redirects: letting one past the dupe filter for that hop only."""

from crawlframe.frontier.hops import end_exemption, exempt_once

__all__ = ["end_exemption", "exempt_once"]
