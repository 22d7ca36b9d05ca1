"""`crawlframe genspider`: create a spider from a template."""

import keyword
import re
from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from crawlframe._internal.tracebacks import blame
from crawlframe.commands import ScrapyCommand
from crawlframe.commands.edit import open_in_editor
from crawlframe.exceptions import UsageError
from crawlframe.http.urls import origin_of, safe_url
from crawlframe.spiderloader import get_spider_loader
from crawlframe.utils.conf import project_kind
from crawlframe.utils.template import render, render_templatefile, string_camelcase

# Projects that extend this command import the helpers from here.
__all__ = ["Command", "extract_domain", "render_templatefile", "string_camelcase"]


def extract_domain(url: str) -> str:
    """Return the host of a URL, which need not have a scheme."""
    return origin_of(url if "://" in url else f"https://{url}").host


class Command(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        return "[options] <name> <domain or URL>"

    def short_desc(self) -> str:
        return "Create a spider from a template"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("-t", "--template", default="basic", help="a template's name, or the path of a .tmpl file")
        parser.add_argument("-l", "--list", action="store_true", help="list the templates")
        parser.add_argument("-d", "--dump", metavar="TEMPLATE", help="print a template")
        parser.add_argument("-e", "--edit", action="store_true", help="open the new spider in your editor")
        parser.add_argument("--force", action="store_true", help="replace a spider that exists")

    def run(self, args: list[str], opts: Namespace) -> None:
        if opts.list:
            print("Available templates:", *self._templates(), sep="\n  ")
        elif opts.dump:
            print(self._template(opts.dump).read_text(encoding="utf-8"), end="")
        elif len(args) == 2:
            path = self._generate(args[0], args[1], opts.template, force=opts.force)
            if opts.edit:
                self.exitcode = open_in_editor(path, self.settings)
        else:
            raise UsageError("give the spider's name and the site's domain or URL")

    def _templates(self) -> dict[str, Path]:
        return {path.stem: path for path in sorted(Path(self.settings["TEMPLATES_DIR"], "spiders").glob("*.tmpl"))}

    def _template(self, name: str) -> Path:
        if (path := Path(name.removesuffix(".tmpl") + ".tmpl")).is_file() and name not in self._templates():
            return path
        if name not in self._templates():
            raise ValueError(f"There is no template {name!r}. There are: {', '.join(self._templates())}")
        return self._templates()[name]

    def _generate(self, name: str, site: str, template: str, *, force: bool) -> Path:
        if not re.fullmatch(r"[\w.\- ]+", name):
            raise ValueError(f"{name!r} cannot name a spider. Use letters, digits and _ . -")
        with blame(f"Cannot use the URL {site!r}"):
            url = safe_url(site if "://" in site else f"https://{site}")
        url = url.removesuffix("/") if url.count("/") == 3 and not site.endswith("/") else url
        module = re.sub(r"\W", "_", name)
        module = module if module[0].isalpha() else f"a{module}"
        module += "_" * keyword.iskeyword(module)
        package, project = self.settings["NEWSPIDER_MODULE"], self.settings["BOT_NAME"]
        folder = Path(next(iter(import_module(package).__path__))) if package else Path()
        path = folder / f"{module}.py"
        if not force and package and name in get_spider_loader(self.settings).list():
            raise ValueError(f"Spider {name!r} already exists. Use --force to replace it")
        if not force and path.exists():
            print(f"{path.resolve()} already exists, and is kept")
            raise ValueError(f"The spider was not created, since {path.name} already exists. Use --force to replace it")
        render(
            self._template(template),
            path,
            name=name,
            module=module,
            classname=f"{string_camelcase(module)}Spider",
            url=url,
            domain=extract_domain(url),
            framework=project_kind().package,
            project_name=project,
            ProjectName=string_camelcase(project),
        )
        print(f"Created spider {name!r} using template {template!r} in {path}")
        return path
