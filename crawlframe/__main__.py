"""`python -m crawlframe`."""

from crawlframe.cmdline import execute

if __name__ == "__main__":
    execute()
