"""Feeds: where items go and in what form. `extensions.feedexport` drives them."""
