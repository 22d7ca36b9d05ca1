"""A whole site as Markdown: the spider of `crawlframe site`, what it learns of the site's template, and its chunks."""
