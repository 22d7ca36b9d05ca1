"""A worker whose master is Redis, which FRONTIER_URL switches on. `job` holds the other parts together."""
