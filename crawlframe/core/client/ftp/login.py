"""The error of a refused login. It is imported late, because Twisted's FTP module installs a reactor."""

from twisted.protocols.ftp import ConnectionLost

from crawlframe.exceptions import DownloadError


class LoginRefusedError(DownloadError, ConnectionLost):
    """The server turned down the user or password. Errbacks written for Scrapy know this as `ConnectionLost`."""
