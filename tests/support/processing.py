"""Sending items through the processing pipelines."""

from tests.support.crawling import Yielder, crawl


def processing_settings(**rules):
    """`required="title"` gives ITEMPROCESS_REQUIRED."""
    return {f"ITEMPROCESS_{name.upper()}": value for name, value in rules.items()}


async def process(*items, **rules):
    return await crawl(Yielder, processing_settings(**rules), outputs=items)


async def processed(item, **rules):
    (result,) = (await process(item, **rules)).items
    return result


def counts(result):
    return {key.partition("/")[2]: value for key, value in result.stats.items() if key.startswith("itemprocess/")}
