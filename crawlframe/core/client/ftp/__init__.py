"""The FTP client (RFC 959, RFC 2428). `dialogue` is logic; `retrieval` holds the sockets."""
