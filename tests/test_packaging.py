"""pyproject.toml declares the files that the package has and the libraries that it imports."""

import re
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
EXTRAS = {name: each for name, each in CONFIG["project"]["optional-dependencies"].items() if name != "all"}

# The requirement that brings a module, where their names differ.
BROUGHT_BY = {
    "OpenSSL": "twisted",
    "PIL": "pillow",
    "backports": "backports_zstd",
    "botocore": "boto3",
    "bson": "pymongo",
    "google": "google_cloud_storage",
    "gridfs": "pymongo",
    "hpack": "h2",
    "service_identity": "twisted",
    "websocket": "selenium",
    "zope": "zope_interface",
}
CHOSEN_AT_RUN_TIME = ["backports.zstd", "uvloop"]
# Used only by those who have them. `scrapy` is the alias.
NOT_REQUIRED = {"IPython", "bpython", "ptpython", "pytest", "pytest_twisted", "scrapy"}
NOT_REQUIRED |= {"cryptography", "idna"}  # twisted[tls] brings the versions that suit it


def names(requirements):
    return {re.sub(r"[.-]", "_", re.match(r"[\w.-]+", each)[0]) for each in requirements}


def requirement_of(module):
    top = module.partition(".")[0]
    return BROUGHT_BY.get(top, top)


@pytest.fixture(scope="module")
def source():
    return "\n".join(path.read_text(encoding="utf-8") for path in ROOT.glob("crawlframe/**/*.py"))


@pytest.fixture(scope="module")
def required(source):
    """Each module that is loaded as part of an extra, with that extra."""
    return set(re.findall(r'\brequire\("([\w.]+)", "(\w+)"\)', source))


def test_the_declared_libraries_are_the_imported_ones(source, required):
    statements = re.findall(r"^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?: as \w+)?(?:  #.*)?$)", source, re.M)
    by_name = re.findall(r'\bimport_module\("([\w.]+)"\)', source)
    modules = [*map("".join, statements), *by_name, *CHOSEN_AT_RUN_TIME, *(module for module, _ in required)]
    imported = set(map(requirement_of, modules)) - {"crawlframe", *sys.stdlib_module_names, *NOT_REQUIRED}
    assert imported == names(CONFIG["project"]["dependencies"]).union(*map(names, EXTRAS.values()))


def test_a_missing_module_names_the_extra_that_brings_it(required):
    assert ("openpyxl", "xlsx") in required
    assert [(module, extra) for module, extra in required if requirement_of(module) not in names(EXTRAS[extra])] == []


def test_every_extra_is_in_all_and_in_the_manual():
    assert CONFIG["project"]["optional-dependencies"]["all"] == [f"crawlframe[{','.join(EXTRAS)}]"]
    assert re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/install.md").read_text(encoding="utf-8"), re.M) == [
        *EXTRAS,
        "all",
    ]


@pytest.mark.parametrize("package", ["crawlframe", "crawlframe.templates"])
def test_every_data_file_goes_into_the_wheel(package):
    setuptools = CONFIG["tool"]["setuptools"]
    folder = ROOT / setuptools["package-dir"][package]
    files = {path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".py", ".pyc")}
    matched = {path for pattern in setuptools["package-data"][package] for path in folder.glob(pattern)}
    matched = {path for path in matched if path.suffix != ".py"}
    assert files == {path for path in matched if not path.name.startswith(".")}  # setuptools leaves dot files out


def test_every_module_is_in_a_package():
    """`find_packages` passes over a folder with no `__init__.py`, which an editable install would still import."""
    loose = [path for path in ROOT.glob("crawlframe/**/*.py") if not path.with_name("__init__.py").exists()]
    assert loose == [ROOT / "crawlframe/compat/standins/modules/scrapy.py"]  # it is listed as package data
