"""`scrapy.conf` of Scrapy 1: the project's settings as a global. It has no `-s` and no `custom_settings` in it."""

from crawlframe.utils.project import get_project_settings

settings = get_project_settings()
