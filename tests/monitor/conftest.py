from tests.support.servers import carbon, redis_server
from tests.workers.redis.conftest import fleet, fleets

__all__ = ["carbon", "fleet", "fleets", "redis_server"]
