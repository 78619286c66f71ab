"""Cutting a slice out of a release: choosing its names, and writing their records as git trees."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import solv

from gitmeta_format import shards
from gitmeta_format.errors import BadData, NotFound
from gitmeta_format.repomd import render_repomd
from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.variables import basearch_of, with_basearch
from gitmeta_mirror.fleet.rewrite import module_pieces, recounted, store_type
from gitmeta_mirror.repos.repofile import matching
from gitmeta_mirror.rpm.pieces import Piece, read_pieces, record_key
from gitmeta_mirror.slices.groups import Groups, comps_type
from gitmeta_mirror.slices.installed import past_records
from gitmeta_mirror.slices.modules import SliceModules
from gitmeta_mirror.slices.naming import Naming
from gitmeta_mirror.slices.packages import PackagePool
from gitmeta_mirror.slices.reach import Reach
from gitmeta_mirror.slices.request import SliceRequest
from gitmeta_mirror.solver.loading import Loader
from gitmeta_mirror.store.release import Release, Snapshot

_ROOT = re.compile(rb"(?:<!--.*?-->|<[?!][^>]*>|[^<])*+<([\w:.-]+)[^>]*?(?=/?>)", re.DOTALL)
_TIME = 1  # of every file, so that equal records give an equal repomd.xml


@dataclass(frozen=True)
class ChannelCut:
    """What a slice has of one channel, as git objects that no ref names."""

    repomd: bytes
    folders: Mapping[str, str]  # by type
    packages: int


@dataclass(frozen=True)
class Cut:
    parts: Mapping[str, ChannelCut]  # by channel; those with nothing in them are left out
    roots: list[str]  # see `SliceRequest`
    unknown: int  # how many installed packages the release never listed
    rpm_bytes: int


def chosen_channels(
    snapshots: Mapping[str, Snapshot], request: SliceRequest, where: str
) -> dict[str, Snapshot]:
    """Choose the channels that the request names, less those named for another architecture."""
    names = matching(snapshots, [glob.strip() for glob in request.channels], where)
    if arch := request.arch:
        names = [n for n in names if basearch_of(n) in ("", arch)]
    if not names:
        raise NotFound(f"no channel of {where} is for {arch}")
    return {name: snapshots[name] for name in names}


def cut(
    data: Data,
    target: Release,
    snapshots: Mapping[str, Snapshot],
    request: SliceRequest,
    where: str,
) -> Cut:
    """Cut a slice out of some snapshots.

    `target` gets the git objects. It is a sandbox, or the caller holds `writing`.
    """
    release = data.release(target.name)
    loader, installed = Loader(data, release), request.installed or ()
    trees = {name: release.channel(name).tree(at) for name, at in sorted(snapshots.items())}
    past = (r for name in trees for r in past_records(loader, release.channel(name), installed))
    with contextlib.closing(PackagePool(loader, trees, request.widest_arch, past)) as packages:
        return _cut(target, loader, trees, packages, request, where)


def _cut(
    target: Release,
    loader: Loader,
    trees: Mapping[str, SnapshotTree],
    packages: PackagePool,
    request: SliceRequest,
    where: str,
) -> Cut:
    installed = request.installed or ()
    groups, modules, reach = Groups(trees), SliceModules(loader, trees), Reach(packages)

    asked = Naming(packages, groups, modules).names(request.install, where)
    for_image, unknown = reach.from_installed(installed)
    start = {*asked, *for_image, *filter(packages.versions, request.roots)}
    names = reach.of(start, {name for name, _ in installed})
    roots = reach.roots(names, asked) if installed else list(request.roots)
    if request.installed is None:
        names = reach.with_neighbours(names)
    modules.take_deciding(lambda name: not names.isdisjoint(packages.providers(name)))

    parts = {}
    for channel, tree in trees.items():
        pkgids = packages.pkgids(names, channel)
        files = {
            type: _of_packages(type, loader.records_naming(tree, type, names), pkgids)
            for type in ("primary", "filelists")
        }
        files["updateinfo"] = loader.records_naming(tree, "updateinfo", names)
        files[comps_type(tree)] = groups.records(channel)
        count = sum(s.repo.name == channel for name in names for s in packages.versions(name))
        parts[channel] = _write(target, tree, files, list(modules.documents(channel)), count)
    size = sum(
        s.lookup_num(solv.SOLVABLE_DOWNLOADSIZE) for n in names for s in packages.versions(n)
    )
    # Channels that differ only by architecture share a section of the .repo file.
    used = {with_basearch(name) for name, part in parts.items() if _has_records(part)}
    if not used:
        raise NotFound(f"{where} lists none of these packages")
    return Cut({n: p for n, p in parts.items() if with_basearch(n) in used}, roots, unknown, size)


def _has_records(part: ChannelCut) -> bool:
    return bool(part.packages or part.folders.keys() - {"primary", "filelists"})


def _of_packages(type: str, records: Iterable[bytes], pkgids: set[str]) -> Iterator[bytes]:
    """Leave out source packages, and those of other architectures."""
    return (record for record in records if record_key(type, record) in pkgids)


def _write(
    target: Release,
    tree: SnapshotTree,
    files: Mapping[str, Iterator[bytes]],
    modules: list[bytes],
    count: int,
) -> ChannelCut:
    pieces = {"modules": module_pieces(modules)} if modules else {}
    for type, records in files.items():
        first = list(itertools.islice(records, 1))
        if first or (type in ("primary", "filelists") and tree.folder_id(type)):
            text = _framed(tree, type, itertools.chain(first, records))
            cut = (Piece(shard.name, shard.data) for shard in shards.split(type, text))
            pieces[type.partition("_")[0]] = recounted(cut, count)
    stored = {type: store_type(target, type, pieces[type], _TIME) for type in sorted(pieces)}
    repomd = render_repomd(record for _, record in stored.values())
    return ChannelCut(repomd, {type: folder for type, (folder, _) in stored.items()}, count)


def _framed(tree: SnapshotTree, type: str, records: Iterable[bytes]) -> Iterator[bytes]:
    """The records within upstream's own root element, which declares their namespaces."""
    if not (root := _ROOT.match(next(read_pieces(tree, type), Piece("", b"")).data)):
        raise BadData(f"{type} is not XML")
    yield root[0] + b">\n"
    yield from records
    yield b"</%s>\n" % root[1]
