"""For components that also run on frameworks with no Twisted reactor."""


def is_reactorless() -> bool:
    """Never true: crawlframe runs on a reactor whatever TWISTED_REACTOR_ENABLED says."""
    return False
