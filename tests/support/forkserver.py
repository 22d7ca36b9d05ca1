"""Starts `python -m crawlframe` by a fork of a process that has imported the libraries, which takes most of its time.

The tests run thousands of commands. Each still gets a process of its own, with its own folder, environment and
streams, and ends as Python does.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from importlib import import_module

LIBRARIES = ["crawlframe.cmdline", "twisted.internet.asyncioreactor", "httptools", "parsel", "turbohtml", "sqlite3"]
LIBRARIES += ["itemadapter", "itemloaders", "protego", "crawlframe.checks", "crawlframe.crawler"]
LIBRARIES += ["crawlframe.core.downloader.handlers.http11", "crawlframe.jobs.sqlite", "crawlframe.selector.browser"]
LIBRARIES += [
    f"crawlframe.downloadermiddlewares.{name}" for name in ("cookies", "httpcompression", "redirect", "retry")
]


def read_at_start(environment):
    """Give the variables that a running Python would no longer heed."""
    return {name: value for name, value in environment.items() if name.startswith(("PYTHON", "LANG", "LC_", "TZ"))}


AT_IMPORT = read_at_start(os.environ)


@cache
def connection():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        server = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours


def can_run():
    return sys.platform == "linux" and read_at_start(os.environ) == AT_IMPORT


def run(arguments, folder, timeout):
    """Give what `subprocess.run` would, with the output captured as text."""
    with ExitStack() as stack:
        ours, theirs = map(stack.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
        nothing = stack.enter_context(open(os.devnull))
        pipes = [os.pipe(), os.pipe()]
        order = json.dumps([list(map(os.fspath, arguments)), os.fspath(folder), dict(os.environ), timeout]).encode()
        socket.send_fds(connection(), [order], [nothing.fileno(), *(end for _, end in pipes), theirs.fileno()])
        theirs.close()
        for _, end in pipes:
            os.close(end)
        with ThreadPoolExecutor(2) as pool:
            output = list(pool.map(lambda pipe: stack.enter_context(open(pipe[0])).read(), pipes))
        if (status := json.loads(ours.recv(100))) is None:
            raise subprocess.TimeoutExpired(arguments, timeout, *output)
    return subprocess.CompletedProcess(arguments, status, *output)


def serve():
    """Give the order in each process that is to run one, and None in the server when the tests are over."""
    orders = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        order, descriptors, _, _ = socket.recv_fds(orders, 200_000, 4)
        if not order:
            return None
        if not os.fork():
            orders.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            arguments, folder, environment, timeout = json.loads(order)
            if command := os.fork():
                report(command, descriptors, timeout)
            for stream, descriptor in enumerate(descriptors[:3]):
                os.dup2(descriptor, stream)
            for descriptor in descriptors:
                os.close(descriptor)
            return arguments, folder, environment
        for descriptor in descriptors:
            os.close(descriptor)


def report(command, descriptors, timeout):
    """Send the command's status, or null if it had to be killed, and exit."""
    for descriptor in descriptors[:3]:
        os.close(descriptor)
    late = []
    signal.signal(signal.SIGALRM, lambda *_: late.append(os.kill(command, signal.SIGKILL)))
    signal.alarm(timeout)
    status = os.waitstatus_to_exitcode(os.waitpid(command, 0)[1])
    os.write(descriptors[3], json.dumps(None if late else status).encode())
    os._exit(0)


def become(arguments, folder, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path.insert(0, os.getcwd())
    sys.argv[1:], sys.orig_argv[1:] = arguments, ["-m", "crawlframe", *arguments]
    runpy.run_module("crawlframe", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    for name in LIBRARIES:
        import_module(name)
    gc.freeze()  # or each process would copy every page when it collects
    if order := serve():
        become(*order)
