"""An audit: the gaps of a tag or a machine, by CVE, each with its cause and its cure."""

import functools
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import LATEST, is_lock, is_plain_tag, split_earlier
from gitmeta_mirror.audit import shapes
from gitmeta_mirror.audit.gaps import Gap, machine_gaps, tag_gaps
from gitmeta_mirror.audit.listed import Listed, Lists
from gitmeta_mirror.audit.unknowns import unknown_channels, unknown_packages
from gitmeta_mirror.data import Data
from gitmeta_mirror.dates import format_time, parse_time
from gitmeta_mirror.fetch.variables import basearch_of
from gitmeta_mirror.history.blocked import Blocked, blocked_packages, nevras_of
from gitmeta_mirror.history.selectors import resolve, resolve_move, snapshots_named
from gitmeta_mirror.rpm.changes import Package
from gitmeta_mirror.rpm.installed import parse_installed
from gitmeta_mirror.store.blocks import Block, block_of, read_blocks
from gitmeta_mirror.store.curated import is_curated, upstream_of
from gitmeta_mirror.store.moves import is_held
from gitmeta_mirror.store.release import Release, Snapshot
from gitmeta_mirror.store.taglog import moves


@dataclass(frozen=True)
class _Subject:
    """The tag, lock or date that is audited, or that the audited machine follows."""

    release: Release
    selector: str
    snapshots: Mapping[str, Snapshot]
    holds: Collection[str]
    blocks: Collection[Block]


def audit(
    data: Data, release: Release, selector: str, at: str = "", installed: str | None = None
) -> shapes.Audit:
    """Audit what the selector names, now or `at` a past date. `installed` is from `rpm -qa`."""
    now = datetime.now(UTC).replace(microsecond=0)
    moment = min(now, parse_time(at, end_of_day=True)) if at else now
    past = moment if moment < now else None
    upstream = _upstream(release, past)
    subject = _subject(release, selector, past, upstream)
    packages = parse_installed(installed or "")
    if installed is not None and not packages:
        raise UsageError("the list of installed packages is empty; give the output of `rpm -qa`")
    with Lists(release, subject.snapshots, upstream) as lists:
        if packages:
            strangers = unknown_packages(release, lists, upstream, packages)
            gaps = machine_gaps(lists, packages, _basearch(packages, upstream))
            suspects = packages if subject.blocks else ()
            nevras = sorted(lists.with_epoch(p, bool(p.epoch)).nevra for p in suspects)
        else:
            gaps, strangers = tag_gaps(lists), []
            nevras = nevras_of(blocked_packages(release, subject.snapshots, subject.blocks))
        unknown = unknown_channels(data, release, lists, subject.snapshots, packages, not past)
        return shapes.Audit(
            time=moment,
            items=_Findings(subject, lists).of(gaps),
            unknown_channels=list(unknown),
            unknown_packages=strangers,
            blocked=[
                shapes.BlockedPackage(nevra=nevra, glob=block.glob, note=block.note)
                for nevra in nevras
                if (block := block_of(subject.blocks, nevra))
            ],
        )


def _upstream(release: Release, past: datetime | None) -> dict[str, Snapshot]:
    found = {}
    for channel in release.channels():
        try:
            found[channel.name.channel] = resolve(channel, format_time(past) if past else LATEST)
        except NotFound:  # it began later
            continue
    if not found:
        raise NotFound(
            f"{release.name} had no snapshot by then"
            if past
            else f"there is no release {release.name}"
        )
    return found


def _subject(
    release: Release, selector: str, past: datetime | None, upstream: Mapping[str, Snapshot]
) -> _Subject:
    move, blocks = resolve_move(release, selector), read_blocks(release, past)
    if selector == LATEST:
        return _Subject(release, selector, upstream, (), blocks)
    if past and move and move.tag == selector:
        move = next((each for each in moves(release, selector) if each.time <= past), None)
        if not (move and move.ids):
            raise NotFound(f"{release.name} had no tag {selector} at {format_time(past)}")
    if not move and _is_tag(selector):
        raise NotFound(f"{release.name} has no tag {selector}")
    snapshots = snapshots_named(release, selector, move)
    return _Subject(release, selector, snapshots, move.holds if move else (), blocks)


def _is_tag(selector: str) -> bool:
    """Whether the selector is the plain name of a tag that can move."""
    return is_plain_tag(selector) and split_earlier(selector) == (selector, 0)


def _basearch(installed: Collection[Package], channels: Collection[str]) -> str:
    """The machine's architecture, if a channel is named for it."""
    arches = Counter(package.arch for package in installed)
    return max(filter(arches.get, map(basearch_of, channels)), key=arches.__getitem__, default="")


class _Findings:
    def __init__(self, subject: _Subject, lists: Lists) -> None:
        self._subject, self._lists = subject, lists

    def of(self, gaps: Iterator[Gap]) -> list[shapes.Finding]:
        by_id: dict[str, list[tuple[Gap, shapes.LackingPackage]]] = defaultdict(list)
        for gap in gaps:
            advisory, has = gap.advisory, gap.has.package.nevra
            why = self._why(gap)
            row = shapes.LackingPackage(has=has, fixed=gap.fix.nevra, advisory=advisory.id, why=why)
            for id in advisory.referenced_cves or advisory.cves or [advisory.id]:
                by_id[id].append((gap, row))
        found = (self._finding(id, pairs) for id, pairs in by_id.items())
        return sorted(found, key=lambda f: (shapes.SEVERITIES.index(f.severity), f.since, f.id))

    def _finding(self, id: str, pairs: list[tuple[Gap, shapes.LackingPackage]]) -> shapes.Finding:
        rows = {(row.advisory, row.has, row.fixed, row.why): row for _, row in pairs}
        why = min({row.why for _, row in pairs}, key=shapes.CAUSES.index)
        blocks = (b for gap, row in pairs if row.why == "blocked" for b in self._blocks(gap))
        return shapes.Finding(
            id=id,
            severity=shapes.SEVERITIES[min(gap.advisory.urgency for gap, _ in pairs)],
            since=min(gap.since for gap, _ in pairs),
            why=why,
            block=str(next(blocks, "")),
            upgrade_fixes=why == "not installed",
            command=self._command(id, why, [gap for gap, _ in pairs]),
            advisories=sorted({gap.advisory.id for gap, _ in pairs}),
            packages=[rows[key] for key in sorted(rows)],
        )

    def _why(self, gap: Gap) -> shapes.Why:
        if not gap.has.channel and gap.in_tag:
            return "not installed"
        if not (gap.has.channel or gap.in_upstream):
            return "not upstream"
        if self._blocks(gap):
            return "blocked"
        if is_lock(self._subject.selector):
            return "locked"
        return "held" if self._holds(gap) else "not promoted"

    def _blocks(self, gap: Gap) -> list[Block]:
        """Find the block that keeps out every build with the fix, or a build tied to it."""
        if not self._subject.blocks:
            return []
        found = [
            block_of(self._subject.blocks, each.package.nevra) or self._tying_block(each, gap)
            for each in gap.in_upstream
        ]
        return [block for block in found if block][:1] if all(found) else []

    def _tying_block(self, fixed: Listed, gap: Gap) -> Block | None:
        """The block that has taken this build out of the tag together with another package."""
        base = self._bases.get(fixed.channel)
        if not base or self._holds(gap) or not self._lists.is_in(fixed, base):
            return None
        companions = self._lists.streams.companions(fixed.package)
        for (_, package), block in self._taken_out.items():
            if package.order[1:] == fixed.package.order[1:] or package.name in companions:
                return block
        return None

    @functools.cached_property
    def _bases(self) -> dict[str, Snapshot]:
        release, snapshots = self._subject.release, self._subject.snapshots.items()
        return {n: upstream_of(release.channel(n), s) for n, s in snapshots if is_curated(s)}

    @functools.cached_property
    def _taken_out(self) -> Blocked:
        return blocked_packages(self._subject.release, self._bases, self._subject.blocks)

    def _holds(self, gap: Gap) -> list[str]:
        if not self._subject.holds:
            return []
        companions = (self._lists.streams.companions(each.package) for each in gap.in_upstream)
        names = {gap.fix.name}.union(*companions)
        return [glob for glob in self._subject.holds if any(is_held(n, [glob]) for n in names)]

    def _command(self, id: str, why: shapes.Why, gaps: list[Gap]) -> str:
        if why == "not installed":
            return shlex.join(["dnf", "upgrade", *sorted({gap.fix.name for gap in gaps})])
        if why == "not upstream" or not _is_tag(self._subject.selector):
            return ""
        steps = self._steps(id, [gap for gap in gaps if not gap.in_tag])
        return " && ".join(shlex.join(["gitmeta", *step]) for step in steps)

    def _steps(self, id: str, gaps: list[Gap]) -> Iterator[list[str]]:
        release, tag = self._subject.release.name, self._subject.selector
        if blocks := sorted({block.glob for gap in gaps for block in self._blocks(gap)}):
            yield ["block", release, "--remove", *blocks]
        if holds := sorted({glob for gap in gaps for glob in self._holds(gap)}):
            yield ["hold", release, tag, "--remove", *holds]
        yield from self._bringing(id, gaps)
        if holds:
            yield ["hold", release, tag, *holds]

    def _bringing(self, id: str, gaps: list[Gap]) -> Iterator[list[str]]:
        subject = self._subject
        release, tag, ours = subject.release.name, subject.selector, subject.snapshots
        if any(gap.has.channel and not gap.in_upstream for gap in gaps):  # upstream has dropped it
            yield ["tag", release, tag, LATEST]
            return
        near = [gap for gap in gaps if any(each.channel in ours for each in gap.in_upstream)]
        far = (gap.in_upstream[0] for gap in gaps if gap.in_upstream and gap not in near)
        for channel in sorted({each.channel for each in far}):
            yield ["tag", f"{release}/{channel}", tag, LATEST]
        options = ["--advisory", id] if any(gap.is_listed for gap in near) else []
        for name in sorted({gap.fix.name for gap in near if not gap.is_listed}):
            options += ["--package", name]
        if options:
            yield ["pick", release, tag, *options]
