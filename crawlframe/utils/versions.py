"""The versions of the software that a crawl stands on."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec


def get_versions(software: list[str]) -> list[tuple[str, str]]:
    """Return the version of each installed package, or of Python, libxml2 or the Platform."""
    return [(name, _version(name)) for name in software]


def _version(name: str) -> str:
    if name.lower() == "python":
        return sys.version.split()[0]
    if name.lower() == "platform":
        from platform import platform

        return platform()
    if name.lower() == "libxml2":
        from lxml.etree import LIBXML_VERSION

        return ".".join(map(str, LIBXML_VERSION))
    if version := _version_in_folder_name(name):
        return version
    from importlib import metadata

    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "not installed"


def _version_in_folder_name(name: str) -> str | None:
    """Look for NAME-VERSION.dist-info beside the package, which is far quicker than `importlib.metadata`."""
    with suppress(OSError, ValueError):
        spec = find_spec(name.lower()) if name.isidentifier() else None
        for package in (spec and spec.submodule_search_locations) or ():
            entries = _distributions_in(os.path.dirname(package))
            if len(own := [each for each in entries if each.lower().startswith(f"{name.lower()}-")]) == 1:
                return own[0].removesuffix(".dist-info").partition("-")[2]
    return None


@cache
def _distributions_in(folder: str) -> list[str]:
    return [each for each in os.listdir(folder) if each.endswith(".dist-info")]
