"""Sending items through the processing pipelines."""

from crawlframe.pipelines import processing
from tests.support.crawling import Yielder, crawl

_IN_ORDER = ("Decode", "Markup", "Whitespace", "Dates", "Required", "Unique", "Classify", "Add")


def processing_settings(**rules):
    """`required="title"` gives ITEMPROCESS_REQUIRED, and names its pipeline."""
    pipelines = [getattr(processing, f"{name}Pipeline") for name in _IN_ORDER if name.lower() in rules]
    settings = {f"ITEMPROCESS_{name.upper()}": value for name, value in rules.items()}
    return settings | {"ITEM_PIPELINES": {each: order for order, each in enumerate(pipelines)}}


async def process(*items, **rules):
    return await crawl(Yielder, processing_settings(**rules), outputs=items)


async def processed(item, **rules):
    (result,) = (await process(item, **rules)).items
    return result


def counts(result):
    return {key.partition("/")[2]: value for key, value in result.stats.items() if key.startswith("itemprocess/")}
