from tests.jobs.conftest import jobs  # noqa: F401
from tests.support.servers import redis_server  # noqa: F401
from tests.workers.redis.conftest import fleet, fleets  # noqa: F401
