"""The HTTP/2 client, on the h2 library. `frames` and `fields` are logic; `connection` and `pool` hold the sockets."""

from crawlframe._internal.extras import require

require("h2", "http2")
