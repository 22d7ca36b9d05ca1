"""The list of packages, which pyproject.toml cannot both discover and add the templates to."""

from setuptools import find_packages, setup

setup(packages=[*find_packages(include=["crawlframe", "crawlframe.*"]), "crawlframe.templates"])
