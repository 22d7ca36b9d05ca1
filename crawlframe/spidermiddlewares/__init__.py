"""The built-in spider middlewares, one behaviour each."""
