"""Comparing the packages that advisories name with those of a tag or a machine, by version."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from gitmeta_mirror.audit.listed import Listed, Lists, Stretch
from gitmeta_mirror.audit.streams import share_a_stream
from gitmeta_mirror.rpm.advisories import Advisory
from gitmeta_mirror.rpm.changes import Package, parse_nevra


@dataclass(frozen=True, eq=False)
class Gap:
    """A package that is older than the one which a security advisory names."""

    advisory: Advisory
    is_listed: bool  # whether upstream still lists the advisory
    has: Listed
    fix: Package
    since: datetime
    in_tag: list[Listed]  # the packages that would close it
    in_upstream: list[Listed]


def tag_gaps(lists: Lists) -> Iterator[Gap]:
    """Find the fixes that the tag lacks.

    Upstream must list the fixed build, or have listed it until it dropped the package.
    """
    for gap in _gaps(lists, lists.differing_names(), lists.in_tag, enabled=()):
        is_dropped = not any(p.can_replace(gap.has) for p in lists.in_upstream(gap.fix.name))
        if gap.in_upstream or (is_dropped and _stretches_with_fix(lists, gap.fix)):
            yield gap


def machine_gaps(lists: Lists, installed: Iterable[Package], basearch: str) -> Iterator[Gap]:
    """Find the fixes that the machine lacks, whether or not upstream has a build with them."""
    by_name = defaultdict(list)
    for package in installed:
        by_name[package.name].append(package)
    modular = (p for name in filter(lists.streams.is_modular, by_name) for p in by_name[name])
    enabled = lists.streams.enabled([lists.installed(p, basearch).streams for p in modular])

    def named(name: str) -> list[Listed]:
        found = (lists.installed(package, basearch) for package in by_name[name])
        return [replace(p, streams=[s for s in p.streams if s.id in enabled]) for p in found]

    return _gaps(lists, set(by_name), named, enabled)


def _gaps(
    lists: Lists, names: set[str], named: Callable[[str], list[Listed]], enabled: Collection[str]
) -> Iterator[Gap]:
    """Compare each advisory's packages with the audited ones.

    A fix in an `enabled` stream also concerns the package of no module that it hides.
    """

    @functools.cache
    def newest(name: str) -> list[Listed]:
        every = named(name)
        return [
            one
            for one in every
            if not any(p.package.order > one.package.order and _hides(p, one) for p in every)
        ]

    for advisory, stretch, is_listed in lists.advisories() if names else ():
        for fix in _fixes(lists, advisory, names, newest):
            name, order = fix.package.name, fix.package.order
            for has in (each for each in newest(name) if each.package.order < order):
                is_hidden = not has.streams and any(s.id in enabled for s in fix.streams)
                has = replace(has, streams=fix.streams) if is_hidden else has
                if _concerns(lists, fix, has):
                    in_tag, in_upstream = (
                        [p for p in side(name) if p.package.order >= order and p.can_replace(has)]
                        for side in (lists.in_tag, lists.in_upstream)
                    )
                    since = _since(lists, advisory, stretch, fix.package)
                    yield Gap(advisory, is_listed, has, fix.package, since, in_tag, in_upstream)


def _hides(later: Listed, one: Listed) -> bool:
    """Whether every machine that sees the earlier package can have the later one in its place."""
    streams = ([stream] for stream in one.streams)
    return later.can_replace(one) and all(share_a_stream(later.streams, s) for s in streams)


def _fixes(
    lists: Lists, advisory: Advisory, names: set[str], named: Callable[[str], list[Listed]]
) -> Iterator[Listed]:
    """The advisory's packages of these names, if any of them is newer than one that is `named`.

    It may have one for each stream of another module. Where no snapshot tells which is for which,
    the lowest version stands for all.
    """
    nevras = [nevra for nevra in advisory.packages if nevra.rsplit("-", 2)[0] in names]
    packages = [lists.with_epoch(parse_nevra(nevra), advisory.has_epochs) for nevra in nevras]
    if not any(has.package.order < p.order for p in packages for has in named(p.name)):
        return  # which spares reading the modules of old snapshots
    lowest: dict[object, Listed] = {}
    for nevra, package in zip(nevras, packages, strict=True):
        fix = Listed(package, lists.streams_of(package, advisory.streams.get(nevra, ())))
        if fix.streams and lists.streams.is_unlisted(package):
            key = package.name, package.arch, *(stream.id for stream in fix.streams)
            lowest[key] = min(fix, lowest.get(key, fix), key=lambda each: each.package.order)
        else:
            yield fix
    yield from lowest.values()


def _concerns(lists: Lists, fix: Listed, has: Listed) -> bool:
    """Whether a fix applies to a package.

    A fix for another architecture counts only if upstream has moved the package to that.
    """
    arch, upstream = has.package.arch, lists.in_upstream(has.package.name)
    if fix.package.arch not in (arch, "") and {p.package.arch for p in upstream} & {arch}:
        return False
    return fix.package.arch not in ("src", "nosrc") and fix.can_replace(has)


def _stretches_with_fix(lists: Lists, fix: Package) -> list[Stretch]:
    """Find when upstream listed this very build or, if it never did, a later one."""
    history, order = lists.history(fix.name), fix.order
    exact = [stretch for package, stretch in history if package.nevra == fix.nevra]
    return exact or [stretch for package, stretch in history if package.order >= order]


def _since(lists: Lists, advisory: Advisory, stretch: Stretch, fix: Package) -> datetime:
    """Return the time since which upstream has had the fix.

    A fix that was in a channel's first snapshot may be older, so the advisory's date counts then.
    """

    def start(of: Stretch) -> datetime:
        time = lists.time(of.channel, of.numbers.start)
        is_older = of.numbers.start == 1 and advisory.issued
        return min(time, datetime.fromisoformat(advisory.issued or "")) if is_older else time

    return max(start(stretch), min(map(start, _stretches_with_fix(lists, fix) or [stretch])))
