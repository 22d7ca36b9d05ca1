from tests.support.storage import ftp, ftp_servers, gcs, remote, s3  # noqa: F401
