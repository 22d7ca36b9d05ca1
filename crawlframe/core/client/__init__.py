"""The network clients: HTTP/1.1 here, and `http2` and `ftp` on the same `dial`, `tls` and `transfer`.

`route`, `wire`, `reader` and `transfer` are logic; `dial`, `connection` and `pool` hold the sockets.
"""
