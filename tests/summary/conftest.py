from tests.jobs.conftest import jobs
from tests.workers.redis.conftest import fleet, fleets, redis_server, redis_servers

__all__ = ["fleet", "fleets", "jobs", "redis_server", "redis_servers"]
