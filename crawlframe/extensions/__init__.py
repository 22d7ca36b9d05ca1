"""The built-in extensions, one behaviour each."""
