"""Readers of files as people, spreadsheets and sites write them, for feed spiders, sitemaps, `--urls` and `process`.

`source` turns a file or a response into text. Each other module reads one format.
"""
