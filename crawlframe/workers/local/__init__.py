"""`--workers`: a parent process that keeps the crawl, and workers that it reaches over pipes."""
