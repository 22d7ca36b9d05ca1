"""One crawl in several processes.

A worker is an ordinary engine whose frontier, host permits, cookies and stats lie with a *master*: the parent
process under `--workers`, or Redis under FRONTIER_URL. `remote.RemoteCoordinator` is what all workers share.
"""
