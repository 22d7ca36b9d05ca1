"""`crawlframe startproject`: create a project."""

import keyword
import shlex
import shutil
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from crawlframe.commands import ScrapyCommand
from crawlframe.exceptions import UsageError
from crawlframe.utils.conf import KINDS
from crawlframe.utils.template import render, string_camelcase


class Command(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        return "[options] <project_name> [project_dir]"

    def short_desc(self) -> str:
        return "Create a project"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("-t", "--template", help="basic (the default), news, or the path of a template's folder")

    def run(self, args: list[str], opts: Namespace) -> None:
        if len(args) not in (1, 2):
            raise UsageError("give the project's name, and its folder if that differs")
        name, folder = args[0], Path(args[-1])
        if not (name.isidentifier() and name.isascii()) or keyword.iskeyword(name):
            raise ValueError(f"{name!r} cannot name a Python package. Use letters, digits and _, and no digit first")
        if any((folder / kind.config_name).exists() for kind in KINDS):
            raise ValueError(f"{folder.resolve()} holds a project already")
        if (taken := find_spec(name)) is not None and taken.origin is not None:
            raise ValueError(f"A module named {name!r} exists already. Choose another name")
        templates = self._template(getattr(opts, "template", None) or "basic")
        sources = [path for path in sorted(templates.rglob("*")) if path.is_file() and "__pycache__" not in path.parts]
        if not sources:
            raise ValueError(f"There is no project template in {templates} (from TEMPLATES_DIR or --template)")
        targets = {source: folder / _target(source.relative_to(templates), name) for source in sources}
        kept = {source for source, target in targets.items() if target.exists()}
        if clashes := sorted(str(targets[source]) for source in kept if not targets[source].name.startswith(".")):
            raise ValueError(f"These files would be overwritten: {', '.join(clashes)}")
        for source in targets.keys() - kept:
            targets[source].parent.mkdir(parents=True, exist_ok=True)
            if source.suffix == ".tmpl":
                render(source, targets[source], project_name=name, ProjectName=string_camelcase(name))
            else:
                shutil.copyfile(source, targets[source])
        print(f"Created the project {name!r} in {folder.resolve()}\n\nNext:")
        spiders = [each.stem for each in targets.values() if each.match("spiders/[!_]*.py")]
        step = f"crawl {spiders[0]}" if spiders else "genspider example example.com"
        print(f"    cd {shlex.quote(str(folder))}\n    crawlframe {step}")

    def _template(self, name: str) -> Path:
        root = Path(self.settings["TEMPLATES_DIR"])
        named = {"basic": root / "project"} | {each.name: each for each in sorted(root.glob("projects/*"))}
        if name in named:
            return named[name]
        if not Path(name, "module").is_dir():
            raise ValueError(
                f"There is no project template {name!r}. Name one of {', '.join(named)}, "
                "or a folder that has the project's package in `module`"
            )
        return Path(name)


def _target(template: Path, project_name: str) -> Path:
    """Return a template file's path. `module` is the package, and `dot-` a dot, as wheels leave dot files out."""
    parts = [project_name if part == "module" else part for part in template.parts]
    name = parts.pop().removesuffix(".tmpl")
    return Path(*parts, "." + name[4:] if name.startswith("dot-") else name)
