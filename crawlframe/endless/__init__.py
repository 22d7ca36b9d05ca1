"""Endless link spaces, such as calendars and session ids: noticing them by what their pages hold, and leaving them.

`content` reduces a page to what can be compared, `evidence` keeps what the pages have shown, and `middlewares` put that
to work in a crawl with ENDLESS_LIMIT.
"""
