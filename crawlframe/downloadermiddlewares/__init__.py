"""The built-in downloader middlewares, one behaviour each."""
