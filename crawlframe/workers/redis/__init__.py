"""A worker whose master is Redis, which FRONTIER_URL switches on.

`job` is the coordinator, and holds the rest together. It turns each outcome into a commit (`commits`), whose items
wait in the state directory (`state`). The loop in `sync` sends the commits to the shards (`shard`), and brings back
`leases`, permits and `shared` values. `member` joins the crawl, shows life, reports stats and votes to end.
"""
