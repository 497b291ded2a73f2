"""Turns samples into Prometheus gauges."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily

Sample = tuple[str, tuple[str, ...], float | None]


def gauges_of(
    descriptions: Mapping[str, tuple[str, tuple[str, ...]]], samples: Iterable[Sample]
) -> Iterator[GaugeMetricFamily]:
    """`descriptions` gives each name's text and labels."""
    families = {
        name: GaugeMetricFamily(f"skilltrial_{name}", text, labels=labels)
        for name, (text, labels) in descriptions.items()
    }
    # Samples are added up, because one judge may serve an agent on two models.
    sums: dict[tuple[str, tuple[str, ...]], float] = defaultdict(float)
    for name, labels, value in samples:
        if value is not None:
            sums[name, labels] += value
    for (name, labels), value in sums.items():
        families[name].add_metric(labels, value)
    yield from families.values()
