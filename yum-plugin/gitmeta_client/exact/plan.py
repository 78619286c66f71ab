"""Deciding, before anything is fetched, which files are better made here than downloaded."""

from math import inf
from typing import Dict, Iterable, List, NamedTuple, Optional, Tuple

from gitmeta_client.cache.store import Store
from gitmeta_client.exact.memory import learn, recall
from gitmeta_client.exact.originals import Originals, file_name
from gitmeta_client.exact.probe import Finding, probe
from gitmeta_client.exact.recipes import (
    PLAIN,
    SERVED,
    TYPICAL_SPEED,
    Recipe,
    format_of,
    usual_recipes,
)
from gitmeta_format.errors import BadData
from gitmeta_format.limits import MIB, Limits
from gitmeta_format.repomd import Record, Repomd
from gitmeta_format.served import read_note
from gitmeta_format.tree import VIEWS, can_open, in_view, view_for

NOT_REPRODUCIBLE = "not reproducible"  # each lasting reason starts so
NO_SETTINGS = f"{NOT_REPRODUCIBLE}: no setting of this machine's compressors gives upstream's bytes"

ASSUMED_BANDWIDTH = 1_250_000  # bytes a second: 10 Mbit/s
FREE_SECONDS = 2.0  # compressing for this long is always worth the bytes that it saves

_MOST_RECORDS = 500  # SUSE lists about a hundred, with one for each language
_SMALL_BYTES = MIB  # a wrong guess that costs this much is no loss to speak of
_DELTA_SHARE = 0.02  # of a file's size: what following it costs on a busy day
_TYPICAL_RATIO = 10  # plain size to compressed size


class FileToMake(NamedTuple):
    """One file to make."""

    record: Record
    content: str  # the stored type that holds its plain bytes
    recipes: List[Recipe]  # to try in this order
    seconds: float  # of CPU time, after which no further recipe is tried


class Plan(NamedTuple):
    jobs: List[FileToMake]
    declined: Dict[str, str]  # why a file is not made, by type


class _Declined(Exception):
    """The file is not to be made; the message says why."""


class Planner:
    """`bandwidth` is upstream's, in bytes a second; None if nothing can be downloaded instead."""

    def __init__(
        self,
        repomd: Repomd,
        old: Originals,
        store: Store,
        bandwidth: Optional[float],
        most_seconds: float = inf,
    ) -> None:
        self._repomd, self._old, self._store, self._state = repomd, old, store, store.state
        self._bandwidth, self._most_seconds = bandwidth, most_seconds

    def plan(self, records: Iterable[Record], limits: Limits) -> Plan:
        """Sort the records into jobs, the smallest first, and files to leave alone."""
        if len(self._repomd.records) > _MOST_RECORDS:
            raise BadData(f"repomd.xml lists more than the limit of {_MOST_RECORDS} files")
        plan = Plan([], {})
        for record in sorted(records, key=lambda record: record.size or 0):
            try:
                _check(record, limits)
                plan.jobs.append(self._job(record))
            except _Declined as declined:
                plan.declined[record.type] = str(declined)
        if self._bandwidth and plan.jobs and not self._pays(plan.jobs):
            reason = "the rest of the snapshot would cost more to fetch than this saves"
            return Plan([], {**plan.declined, **{job.record.type: reason for job in plan.jobs}})
        return plan

    def _job(self, record: Record) -> FileToMake:
        content = _content_type(self._repomd, record)
        if content == record.type and not can_open(record):  # it is stored as upstream serves it
            return FileToMake(record, content, [PLAIN], 0)
        format = format_of(record.href)
        if format is None:
            raise _Declined(f"{NOT_REPRODUCIBLE}: this machine cannot write its format")
        known, speed = self._known(record, format)
        recipes = list(dict.fromkeys([*known, *usual_recipes(format)]))
        if not self._bandwidth:
            return FileToMake(record, content, recipes, inf)
        compressing = (record.open_size or _TYPICAL_RATIO * (record.size or 0)) / speed
        downloading = (record.size or (record.open_size or 0) / _TYPICAL_RATIO) / self._bandwidth
        seconds = min(max(downloading, FREE_SECONDS), self._most_seconds)
        if compressing > seconds:
            raise _Declined(
                f"compressing it would take {compressing:.1f} s, and downloading it "
                f"{downloading:.1f} s"
            )
        return FileToMake(record, content, recipes, seconds)

    def _known(self, record: Record, format: str) -> Tuple[List[Recipe], float]:
        """Return the recipes that are likely to fit a file, and the speed to reckon with."""
        answer = recall(self._state, record)
        if answer and answer.finding:
            return [answer.finding.recipe], answer.finding.speed
        if answer and answer.checksum == str(record.checksum):
            raise _Declined(NO_SETTINGS)
        if format == "gzip" and read_note(self._repomd.raw) and not (answer and answer.misses > 1):
            return list(SERVED), TYPICAL_SPEED[format]
        sample = self._sample(record.type, format)
        # After one miss the file that upstream has since sent may show new settings.
        if self._bandwidth and answer and (answer.misses > 1 or not sample):
            raise _Declined(NO_SETTINGS)
        finding = probe(self._old.path(sample), sample.open_size) if sample else None
        if finding:
            return [finding.recipe], finding.speed
        if self._bandwidth and sample:
            learn(self._state, record, None, is_final=True)
            raise _Declined(NO_SETTINGS)
        siblings = self._siblings(format)
        if self._bandwidth and format != "plain" and not siblings and not _is_small(record):
            raise _Declined("no earlier file shows how upstream compresses it")
        return [sibling.recipe for sibling in siblings], TYPICAL_SPEED[format]

    def _sample(self, type: str, format: str) -> Optional[Record]:
        earlier = self._old.record(type)
        return earlier if earlier and format_of(earlier.href) == format != "plain" else None

    def _siblings(self, format: str) -> List[Finding]:
        """List how the repository's other files of this format were made."""
        answers = (recall(self._state, record) for record in self._repomd.records.values())
        findings = (answer.finding for answer in answers if answer and answer.finding)
        return [finding for finding in findings if finding.recipe.format == format]

    def _pays(self, jobs: List[FileToMake]) -> bool:
        """Tell whether the jobs save more than it costs to fetch the other types of their view."""
        stored, _ = self._store.snapshot()
        made, held = {job.content for job in jobs}, stored.view if stored else ""
        view = max(view_for(made), held or VIEWS[0], key=VIEWS.index)
        cost = 0.0
        for type, record in self._repomd.stored.items():
            if in_view(type, view) and type not in made:
                is_here = in_view(type, held) if held else self._old.record(type)
                cost += (record.size or 0) * (_DELTA_SHARE if is_here else 1)
        return cost <= _SMALL_BYTES + sum(job.record.size or 0 for job in jobs)


def _check(record: Record, limits: Limits) -> None:
    if file_name(record) is None:
        raise _Declined(f"{record.href[:80]!r} is not a plain name in repodata/")
    if (record.size or 0) > limits.download_bytes or (record.open_size or 0) > limits.open_bytes:
        raise _Declined("its stated size is over the limit")


def _is_small(record: Record) -> bool:
    return record.size is not None and record.size <= _SMALL_BYTES


def _content_type(repomd: Repomd, record: Record) -> str:
    """Name the stored type with a record's plain bytes: its own, or for group_gz, group."""
    if record.type in repomd.stored:
        return record.type
    base, _, encoding = record.type.rpartition("_")
    if encoding == "zck":
        raise _Declined(f"{NOT_REPRODUCIBLE}: it is a zchunk file")
    if encoding == "db" or base not in repomd.stored:
        raise _Declined(f"{NOT_REPRODUCIBLE}: snapshots hold no SQLite databases")
    return base
