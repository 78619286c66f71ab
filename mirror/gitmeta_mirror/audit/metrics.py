"""The summaries of audits as Prometheus metrics."""

from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from gitmeta_mirror.audit.summaries import all_summaries
from gitmeta_mirror.data import Data


def audit_metrics(data: Data, visible: Callable[[str], bool]) -> Iterator[Metric]:
    labels = "release", "tag", "severity"
    counts = GaugeMetricFamily(
        "gitmeta_tag_missing_cves", "CVEs that upstream has fixed and the tag not.", labels=labels
    )
    oldest = GaugeMetricFamily(
        "gitmeta_tag_missing_cve_timestamp_seconds",
        "Since when upstream has had the fix for the oldest of those.",
        labels=labels,
    )
    unknown = GaugeMetricFamily(
        "gitmeta_tag_unaudited_channels",
        "The channels whose advisories are absent, unreadable or known only from bundles.",
        labels=labels[:2],
    )
    for release, tag, summary in all_summaries(data):
        if visible(release):
            unknown.add_metric([release, tag], summary.unknown_channels)
            for severity, count in summary.counts.items():
                counts.add_metric([release, tag, severity], count)
            for severity, time in summary.oldest.items():
                oldest.add_metric([release, tag, severity], time.timestamp())
    yield from (counts, oldest, unknown)
