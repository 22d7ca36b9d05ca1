"""A crawl's series in Prometheus's text format."""

from __future__ import annotations

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

from crawlframe.monitor.series import SERIES, Readings, Series, as_text
from crawlframe.monitor.view import Snapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def exposition(crawl: str, snapshot: Snapshot) -> bytes:
    return generate_latest(_Metrics(crawl, snapshot))


class _Metrics(Collector):
    """The metrics of a snapshot. The workers' have names of their own, so that a sum counts nothing twice."""

    def __init__(self, crawl: str, snapshot: Snapshot) -> None:
        self._crawl = crawl
        self._snapshot = snapshot

    def collect(self) -> Iterator[Metric]:
        whole = [([self._crawl], self._snapshot.total)]
        shares = [([self._crawl, name], readings) for name, readings in self._snapshot.workers.items()]
        for series in SERIES:
            yield from _family("crawlframe", series, ["crawl"], whole)
            yield from _family("crawlframe_worker", series, ["crawl", "worker"], shares)


def _family(
    prefix: str, series: Series, labels: list[str], sources: list[tuple[list[str], Readings]]
) -> Iterator[Metric]:
    kind = GaugeMetricFamily if series.is_gauge else CounterMetricFamily
    family = kind(
        f"{prefix}_{series.name}", series.description, labels=[*labels, series.label] if series.label else labels
    )
    for source, readings in sources:
        for label, value in readings.get(series.name, {}).items():
            family.add_metric([as_text(each) for each in ([*source, label] if series.label else source)], value)
    if family.samples:
        yield family
