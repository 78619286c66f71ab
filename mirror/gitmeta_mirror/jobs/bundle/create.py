"""Writing a bundle: all of a tag, or what it has gained since an earlier bundle."""

import hashlib
import io
import os
import shutil
import tarfile
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from gitmeta_format import files
from gitmeta_format.errors import DownloadError, NotFound, UsageError
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.overview import describe_lineage
from gitmeta_mirror.history.selectors import resolve_release
from gitmeta_mirror.jobs.bundle.layout import HISTORY, MANIFEST, SIGNATURE, Manifest, open_bundle
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.repos import kept_packages
from gitmeta_mirror.repos.package_files import kept_path, no_pruning
from gitmeta_mirror.repos.signing import read_key, sign
from gitmeta_mirror.rpm.changes import Package
from gitmeta_mirror.static.directory import upstream_digests
from gitmeta_mirror.store import taglog
from gitmeta_mirror.store.blocks import BLOCK_REFS, entry_ids
from gitmeta_mirror.store.curated import curated_ref, is_curated, snapshot_ids, upstream_of
from gitmeta_mirror.store.gitcmd import git_output
from gitmeta_mirror.store.moves import Move
from gitmeta_mirror.store.release import Channel, Release, Snapshot


@dataclass(frozen=True)
class Created:
    snapshots: Mapping[str, Snapshot]
    packages: int  # in the file
    bytes: int


def create(
    data: Data,
    name: str,
    tag: str,
    target: Path,
    since: str | None = None,
    progress: Progress = no_progress,
) -> Created:
    """`since` is an earlier bundle's file, or a selector for what the other server has."""
    with data.using(name) as data, no_pruning(release := data.release(name)):
        return _create(data, release, tag, target, since, progress)


def _create(
    data: Data, release: Release, tag: str, target: Path, since: str | None, progress: Progress
) -> Created:
    private, record = data.may_be_private(release.name), taglog.read_record(release, tag)
    moves = list(taglog.moves(release, tag, record))
    if not (snapshots := moves[0].snapshots if moves else {}):
        raise NotFound(f"{release.name} has no tag {tag}")
    refs = {**record, **_snapshot_refs(release, moves)}
    builds_on, known = _earlier(release, since) if since else ([], set())
    names = _secure(data, release, snapshots, known, progress)
    with tempfile.TemporaryFile(dir=target.parent) as history:
        blocks = entry_ids(release)
        _write_history(release, refs | {BLOCK_REFS + id: id for id in blocks}, builds_on, history)
        manifest = Manifest(
            release=release.name,
            tag=tag,
            private=private,
            lineage=describe_lineage(release),
            snapshots={name: snapshot.id for name, snapshot in snapshots.items()},
            upstream_digests={
                name: tuple(upstream_digests(data, release.channel(name))) for name in snapshots
            },
            refs=refs,
            blocks=blocks,
            builds_on=builds_on,
            history_sha256=hashlib.file_digest(history, "sha256").hexdigest(),
            packages=sorted(names),
        )
        new = sorted(names - known)
        with files.replacing(target) as file:
            with tarfile.open(fileobj=file, mode="w") as tar:
                _add_manifest(data, tar, manifest)
                _add(tar, HISTORY, history)
                for done, name in enumerate(new):
                    progress("write packages", done, len(new))
                    with (release.folder / name).open("rb") as rpm:
                        _add(tar, name, rpm)
            file.flush()
            os.fsync(file.fileno())  # the drive may be unplugged next
    return Created(snapshots, len(new), target.stat().st_size)


def _snapshot_refs(release: Release, moves: list[Move]) -> dict[str, str]:
    """Each channel's history up to the last snapshot that the moves name, and the curated ones."""
    refs = {}
    for channel in release.channels():
        known = snapshot_ids(channel)
        ids = {move.ids.get(channel.name.channel) for move in moves}
        if named := [channel.snapshot(id) for id in sorted(known & ids) if id]:
            last = max(named, key=lambda snapshot: snapshot.sequence)
            refs[channel.branch] = upstream_of(channel, last).id
            refs |= {curated_ref(channel, s.id): s.id for s in named if is_curated(s)}
    return refs


def _earlier(release: Release, since: str) -> tuple[list[str], set[str]]:
    """The commits and the RPMs that the other server has."""
    if "/" in since or os.path.isfile(since):
        with open_bundle(Path(since)) as bundle:
            manifest = bundle.manifest
        if not all(id in release.repo.odb for id in manifest.refs.values()):
            raise UsageError(f"{since} is not a bundle of this server's {release.name}")
        return sorted(set(manifest.refs.values())), set(manifest.packages)
    snapshots = resolve_release(release, since)
    listed = (_named(release.channel(name), snapshot) for name, snapshot in snapshots.items())
    return sorted({s.id for s in snapshots.values()}), {name for each in listed for name in each}


def _named(channel: Channel, snapshot: Snapshot) -> dict[str, Package]:
    """The snapshot's packages by their names in a bundle."""
    release, named = channel.release, {}
    for package in kept_packages.listed_packages(channel, snapshot):
        if not (path := kept_path(release, package)):
            raise UsageError(f"primary gives no usable checksum for {package.nevra}")
        named[str(path.relative_to(release.folder))] = package
    return named


def _secure(
    data: Data,
    release: Release,
    snapshots: Mapping[str, Snapshot],
    known: set[str],
    progress: Progress,
) -> set[str]:
    """Fetch the RPMs that go into the file. Returns the names of all that the snapshots list."""
    names: set[str] = set()
    failures = []
    for name, snapshot in snapshots.items():
        channel = release.channel(name)
        named = _named(channel, snapshot)
        names.update(named)
        new = [package for path, package in named.items() if path not in known]
        failures += kept_packages.secure(data, channel, snapshot, progress, new).failures
        images = (
            kept_path(release, i) for i in kept_packages.secure_images(data, channel, snapshot)
        )
        names.update(str(path.relative_to(release.folder)) for path in images if path)
    if failures:
        raise DownloadError(f"the bundle would lack {kept_packages.name_some(failures, 10, '; ')}")
    return names


def _write_history(
    release: Release, refs: Mapping[str, str], builds_on: list[str], file: IO[bytes]
) -> None:
    """Write a git bundle. `git bundle` itself would take each branch up to its present tip."""
    header = ["# v2 git bundle", *(f"-{id} " for id in builds_on)]
    header += (f"{id} {ref}" for ref, id in refs.items())
    file.write("".join(f"{line}\n" for line in [*header, ""]).encode())
    request = "".join(f"{x}\n" for x in [*refs.values(), *(f"^{id}" for id in builds_on)]).encode()
    options = "-q", "--stdout", "--revs", "--thin", "--delta-base-offset"
    with git_output(release.git_dir, "pack-objects", *options, stdin=request) as pack:
        shutil.copyfileobj(pack, file)
    file.seek(0)


def _add_manifest(data: Data, tar: tarfile.TarFile, manifest: Manifest) -> None:
    text = manifest.model_dump_json(indent=1).encode()
    _add(tar, MANIFEST, io.BytesIO(text))
    if key := data.settings.server.signing_key:
        _add(tar, SIGNATURE, io.BytesIO(sign(text, read_key(key)).signature))


def _add(tar: tarfile.TarFile, name: str, file: IO[bytes]) -> None:
    member = tarfile.TarInfo(name)
    member.size = file.seek(0, os.SEEK_END)
    file.seek(0)
    tar.addfile(member, file)
