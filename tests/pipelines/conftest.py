from tests.pipelines.databases import database, mongo, mongo_server, on_log, redis  # noqa: F401
from tests.support.servers import redis_cluster, redis_servers  # noqa: F401
from tests.support.storage import ftp, ftp_servers, gcs, remote, s3  # noqa: F401
