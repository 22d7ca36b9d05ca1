"""The templates of `startproject` and `genspider`, installed as `crawlframe.templates`."""
