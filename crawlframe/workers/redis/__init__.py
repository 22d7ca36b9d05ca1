"""A worker whose master is Redis, which FRONTIER_URL switches on. `job.RedisJob` holds the other parts together."""
