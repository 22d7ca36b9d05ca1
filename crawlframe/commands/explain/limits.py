"""Where `explain` differs from a real crawl in a way that could change the verdict."""

from __future__ import annotations

from collections.abc import Iterator

from crawlframe.commands.explain.question import Question
from crawlframe.components import is_built_in, name_of
from crawlframe.settings import Settings, default_settings
from crawlframe.utils.misc import load_object

# A dupe filter that has one of these of its own may keep what it has seen in a file or a server.
_SIGNS_OF_A_STORE = ("__init__", "from_crawler", "from_settings", "open", "close")


def has_harmless_dupefilter(settings: Settings) -> bool:
    bases = getattr(load_object(settings["DUPEFILTER_CLASS"]), "__mro__", ())
    own = [base for base in bases if not is_built_in(base) and base is not object]
    return bool(bases) and not any(name in vars(base) for base in own for name in _SIGNS_OF_A_STORE)


def limits_of(real: Settings, question: Question, held_back: list[str]) -> Iterator[str]:
    if held_back:
        yield f"Pipelines that were not run: {', '.join(held_back)}. --pipelines all runs them, and lets them store"
    extensions = [name_of(path) for path, order in real.getdict("EXTENSIONS").items() if order is not None]
    if extensions and not question.extensions:
        yield f"Extensions that were not run: {', '.join(extensions)}. --extensions runs them"
    for name, what in (("JOBDIR", "job"), ("FRONTIER_URL", "crawl in Redis")):
        if real[name]:
            yield f"The {what} ({name}) was not opened. If it has seen the page before, it skips it as a duplicate"
    if not has_harmless_dupefilter(real):
        yield f"The default dupe filter stood in for {name_of(real['DUPEFILTER_CLASS'])}, which may have a store"
    if not is_built_in(load_object(real["SCHEDULER"])):
        yield f"The scheduler {name_of(real['SCHEDULER'])} was not asked"
    for name in vars(default_settings):
        if name.startswith("CLOSESPIDER_") and real.getfloat(name):
            yield f"{name} is {real[name]}, so a real crawl may end before it gets here"
