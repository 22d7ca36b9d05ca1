"""The built-in components that a setting switches on. A crawl that does not set it never imports them."""

from __future__ import annotations

from crawlframe.settings import SETTINGS_PRIORITIES, BaseSettings

_PIPELINES = "ITEM_PIPELINES_BASE"
_PROCESSING = ("Decode", "Markup", "Whitespace", "Dates", "Required", "Unique", "Classify", "Add")

# Each setting's table, component and order. Processing comes first and storage last, unless the user's table differs.
_SWITCHES = {
    **{
        f"ITEMPROCESS_{name.upper()}": (_PIPELINES, f"crawlframe.pipelines.processing.{name}Pipeline", 10 * place)
        for place, name in enumerate(_PROCESSING, 1)
    },
    "ITEMSTORE_MONGO_URL": (_PIPELINES, "crawlframe.pipelines.mongo.MongoPipeline", 10_000),
    "ITEMSTORE_REDIS_URL": (_PIPELINES, "crawlframe.pipelines.redis.RedisPipeline", 10_001),
    "ITEMSTORE_SQL_URL": (_PIPELINES, "crawlframe.pipelines.sql.SqlPipeline", 10_002),
    "REPLAY_RECORD_DIR": ("SPIDER_MIDDLEWARES_BASE", "crawlframe.replay.recorder.Recorder", 1_000_000),
}
_KEEPER = ("EXTENSIONS_BASE", "crawlframe.history.keeper.Keeper", 0)
# These settings switch on several components, or one that another does too.
_GROUPS = {
    "HISTORY_CHANGES": [_KEEPER],
    "HISTORY_DIR": [
        _KEEPER,
        ("DOWNLOADER_MIDDLEWARES_BASE", "crawlframe.history.responses.ArchiveMiddleware", 890),
        ("SPIDER_MIDDLEWARES_BASE", "crawlframe.history.steps.StepsMiddleware", 1),
    ],
    "REPLAY_ARCHIVE": [("DOWNLOADER_MIDDLEWARES_BASE", "crawlframe.replay.offline.OfflineMiddleware", 890)],
}
# A crawl with --offline keeps away from what the project's real crawls remember.
_OFFLINE = {"FRONTIER_URL": None, "HISTORY_CHANGES": None, "HISTORY_DIR": None, "HTTPCACHE_ENABLED": False}
PIPELINE_SWITCHES = [name for name, (table, _, _) in _SWITCHES.items() if table == _PIPELINES]


def switch_on_components(settings: BaseSettings) -> None:
    if settings["REPLAY_ARCHIVE"]:
        _go_offline(settings)
    for name, components in ({name: [each] for name, each in _SWITCHES.items()} | _GROUPS).items():
        for table, component, order in components if settings[name] else ():
            settings[table].set(component, order, "default")


def _go_offline(settings: BaseSettings) -> None:
    def is_flagged(name: str) -> bool:
        return bool(settings[name]) and (settings.getpriority(name) or 0) >= SETTINGS_PRIORITIES["cmdline"]

    if name := next(filter(is_flagged, _OFFLINE), None):
        raise ValueError(f"--offline only reads an archive, so it cannot go with {name}")
    settings.update(_OFFLINE | {"RETRY_FIRST_WAIT": 0} | ({} if is_flagged("JOBDIR") else {"JOBDIR": None}), "cmdline")
