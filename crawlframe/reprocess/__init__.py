"""Sending the items of existing feeds through the pipelines: the work of `crawlframe process`."""
