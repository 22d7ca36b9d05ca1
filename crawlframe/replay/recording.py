"""A whole recording, sorted into the crawls that replay it."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection
from pathlib import Path

from crawlframe.replay.names import ReplayError
from crawlframe.replay.pages import Page, page_paths
from crawlframe.replay.player import Options, Player
from crawlframe.replay.report import Report, Result
from crawlframe.settings import Settings
from crawlframe.spiders import Spider


def players_for(
    recording: Path, load: Callable[[str], type[Spider]], only: Collection[str], settings: Settings, options: Options
) -> tuple[list[Player], Report]:
    """Give the crawlers to run, and the report that they fill. `only` names spiders; with none, all are replayed."""
    report = Report()
    groups: dict[tuple[str, str], list[Page]] = {}
    for path in page_paths(recording):
        try:
            page = Page.read(path)
        except ReplayError as error:
            report.results.append(Result(path, fault=str(error)))
            continue
        groups.setdefault((page.data["spider"], json.dumps(page.data["setup"], sort_keys=True)), []).append(page)
    names = sorted({options.rename.get(name, name) for name, _ in groups})
    if (absent := [name for name in only if name not in names]) and not report.results:
        others = f"It has pages of: {', '.join(names)}" if names else "It is empty"
        raise ReplayError(f"The recording {recording} has no pages of the spider {absent[0]}. {others}")
    report.expected = len(report.results)
    players = []
    for (name, _), pages in groups.items():
        if only and options.rename.get(name, name) not in only:
            continue
        played = [page for page in pages if "output" in page.data]
        report.expected += len(played)
        try:
            spidercls = load(options.rename.get(name, name))
        except KeyError as error:
            fault = f"{error.args[0]} If it was renamed, add --rename {name}=NEW"
            report.results += [Result(page.path, page.request["url"], fault=fault) for page in played]
        else:
            players.append(Player(spidercls, settings, pages, options, report))
    if not report.expected:
        raise ReplayError(
            f"The recording {recording} has no pages. Fill it with: crawlframe crawl NAME --record {recording}"
        )
    return players, report
