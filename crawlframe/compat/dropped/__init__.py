"""What Scrapy once had, or has and crawlframe leaves out. `compat.names` puts each where Scrapy kept it."""
