"""Finding a project, its settings and its data folder."""

import os
import sys
from pathlib import Path

import pytest

from crawlframe.exceptions import NotConfigured
from crawlframe.settings import BaseSettings
from crawlframe.utils.conf import build_component_list, closest_scrapy_cfg
from crawlframe.utils.project import data_path, find_projects, inside_project, project_data_dir


@pytest.fixture(autouse=True)
def _inside(cli, monkeypatch):
    cli.write("below/file", "")
    monkeypatch.chdir(cli.folder / "below")
    monkeypatch.delitem(sys.modules, "scrapy", raising=False)


@pytest.mark.parametrize("kind", ["crawlframe", "scrapy"])
def test_data_lies_beside_the_config_file_in_a_folder_of_its_kind(cli, kind):
    cli.write(f"{kind}.cfg", "")
    assert data_path("cache") == str(cli.folder / f".{kind}/cache")
    assert os.listdir(project_data_dir()) == []
    assert Path(data_path("cache", createdir=True)).is_dir()
    assert data_path(cli.folder / "elsewhere") == str(cli.folder / "elsewhere")
    assert closest_scrapy_cfg() == str(cli.folder / f"{kind}.cfg")


def test_the_config_file_can_name_the_data_folder(cli):
    cli.write("scrapy.cfg", f"[datadir]\ndefault = {cli.folder / 'data'}")
    assert data_path("cache") == str(cli.folder / "data/cache")


def test_without_a_config_file_data_lies_below_the_current_folder(monkeypatch):
    assert not inside_project()
    assert data_path("cache") == ".crawlframe/cache"
    with pytest.raises(NotConfigured, match="Not inside a project"):
        project_data_dir()
    monkeypatch.setenv("SCRAPY_SETTINGS_MODULE", "shop.settings")
    assert data_path("cache") == ".scrapy/cache"
    with pytest.raises(NotConfigured, match=r"no scrapy\.cfg"):
        project_data_dir()


@pytest.mark.parametrize(
    ("first", "folder"), [("pass", ".crawlframe"), ("import crawlframe.compat as c; c.install()", ".scrapy")]
)
def test_outside_a_project_only_the_alias_brings_scrapys_folder(cli, first, folder):
    cli.write("scrapy/__init__.py", "")
    script = f"{first}; import scrapy; from crawlframe.utils.project import data_path; print(data_path('x'))"
    assert cli.python("-c", script).stdout == f"{folder}/x\n"


def test_a_crawlframe_project_stays_one_beside_signs_of_scrapy(cli, monkeypatch):
    cli.write("crawlframe.cfg", "")
    cli.write("scrapy.cfg", "")
    monkeypatch.setenv("SCRAPY_SETTINGS_MODULE", "old.settings")
    assert project_data_dir() == str(cli.folder / ".crawlframe")


def test_projects_of_both_kinds_are_found_in_a_tree(cli):
    for name in ("a/scrapy.cfg", "a/in/scrapy.cfg", "b/c/crawlframe.cfg", ".d/scrapy.cfg", "e/f/scrapy.cfg"):
        cli.write(name, "")
    cli.write("e/pyvenv.cfg", "")
    assert list(find_projects(cli.folder)) == [cli.folder / "a", cli.folder / "b/c"]
    assert list(find_projects(cli.folder, max_depth=1)) == [cli.folder / "a"]
    assert list(find_projects(cli.folder, ignored_dirs=["a"])) == [cli.folder / "b/c"]


def test_a_component_table_becomes_a_list_in_order():
    assert build_component_list({"c": 3.5, "off": None, "a": 1}) == ["a", "c"]
    table = BaseSettings({"a": 1, "b": 2})
    table.set("A", 3, "cmdline")
    assert build_component_list(table, convert=str.lower) == ["b", "a"]
    with pytest.raises(ValueError, match="stand for a"):
        build_component_list({"a": 1, "A": 2}, convert=str.lower)
    with pytest.raises(ValueError, match="Give a number"):
        build_component_list({"a": "1"})
