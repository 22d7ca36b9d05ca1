"""A crawl's frontier in Redis or Valkey.

A crawl's hosts are spread over *shards*. All keys of a shard lie in one slot of a cluster, and are changed only by one
Lua script, whose parts are the `.lua` files here; `keys.lua` describes the stored format. Shard 0 also has what the
crawl has only once: cookies, stats, the lease of `start()` and the votes to end.
"""
