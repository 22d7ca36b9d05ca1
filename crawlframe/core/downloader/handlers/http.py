"""The older name of the default handler."""

from crawlframe.core.downloader.handlers.http11 import HTTP11DownloadHandler

HTTPDownloadHandler = HTTP11DownloadHandler
