"""Methods and attributes that Scrapy's classes have lost since 2.8. `compat.patches` copies them onto ours.

A class `OldX` holds what our `X` gains. Its `adapt_subclass` is called with each of a project's subclasses of `X`.
"""
