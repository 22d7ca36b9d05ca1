"""The HTTP/1.1 client. `route`, `wire`, `reader` and `transfer` are logic; `dial` and `connection` hold the sockets."""
