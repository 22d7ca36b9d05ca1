"""The built-in components that a setting switches on. A crawl that does not set it never imports them."""

from __future__ import annotations

from crawlframe.settings import BaseSettings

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
PIPELINE_SWITCHES = [name for name, (table, _, _) in _SWITCHES.items() if table == _PIPELINES]


def switch_on_components(settings: BaseSettings) -> None:
    for name, (table, component, order) in _SWITCHES.items():
        if settings[name]:
            settings[table].set(component, order, "default")
