"""The helpers that Scrapy's users import from `utils`. A helper of our own lives beside its user."""
