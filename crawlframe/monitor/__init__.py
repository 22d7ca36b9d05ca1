"""Watching a crawl: the dashboard, Prometheus and Graphite.

`series` says what is measured, and a `view` reads it for the whole crawl. All three outputs take it from there, on a
timer or when they are asked, so a request costs them nothing.
"""
