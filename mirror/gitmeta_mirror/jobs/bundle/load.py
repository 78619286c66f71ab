"""Loading a bundle. The whole file is verified before anything changes, and the tag moves last."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gitmeta_format import files
from gitmeta_format.errors import BadData
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet.blocking import keep_all_out
from gitmeta_mirror.jobs.bundle.checks import check_server, verify_file
from gitmeta_mirror.jobs.bundle.history import SENDER, channels_of, intake_of, unpack_history
from gitmeta_mirror.jobs.bundle.layout import Bundle, Manifest, open_bundle
from gitmeta_mirror.jobs.driver import Outcome, SyncOptions, drive_sync, maintain
from gitmeta_mirror.jobs.incoming import Intake
from gitmeta_mirror.jobs.rename import rename, renames_to_follow
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.repos import kept_packages
from gitmeta_mirror.repos.package_files import not_kept
from gitmeta_mirror.store import taglog
from gitmeta_mirror.store.facts import read_facts, update_facts
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.status import update_status


class Loaded(NamedTuple):
    manifest: Manifest
    warnings: list[str]


def load(
    data: Data,
    path: Path,
    keys: Sequence[Path] = (),
    dry_run: bool = False,
    progress: Progress = no_progress,
    allow_rollback: bool = False,
) -> Loaded:
    """Load a bundle into this server.

    With `keys`, one of them must have signed the bundle. A dry run stops before any change.
    """
    with open_bundle(path) as bundle:
        manifest = bundle.manifest
        verify_file(bundle, keys, progress)
        renames = renames_to_follow(data, manifest.release, manifest.lineage)
        former = {new: old for old, new in renames}
        name = data.renames.current(former.get(manifest.release, manifest.release))
        if manifest.private and not dry_run and name in data.release_names():
            data.make_private(name)  # also if the bundle is then refused
        warnings = [f"the bundle renames {old} to {new}" for old, new in renames]
        warnings += check_server(data.current(), name, bundle, renames, allow_rollback)
        if dry_run:
            return Loaded(manifest, warnings)
        for old, new in renames:
            rename(data, old, new, by=SENDER)
        with data.using(manifest.release, create=True, alone=True) as data:
            release = data.release(manifest.release, create=True)
            unpack_history(release, bundle)
            intake = intake_of(release, manifest, progress)
            intake.take_blocks()
            channels = channels_of(release, manifest)
            _take_snapshots(data, release, intake, manifest, progress)
            _store_packages(release, bundle, progress)
            warnings += _take_tag(data, release, intake, manifest, allow_rollback)
    for tag, move in keep_all_out(data, manifest.release).items():
        warnings += [f"a block moves {tag}: {line}" for line in (*move.lines, *move.warnings)]
    for channel in channels:
        maintain(data, channel.name, SyncOptions(progress=progress))
    return Loaded(manifest, warnings)


def _take_snapshots(
    data: Data, release: Release, intake: Intake, manifest: Manifest, progress: Progress
) -> None:
    channels = channels_of(release, manifest)
    urls = {release.current_name(name): each for name, each in manifest.upstream_digests.items()}

    def take(channel: Channel) -> Outcome:
        if channel.name.channel in urls:
            update_status(channel, url_digests=urls[channel.name.channel])
        return Outcome("new" if intake.take_snapshots(channel) else "unchanged", channel.latest)

    loaded = {*read_facts(release).loaded, *(channel.name.channel for channel in channels)}
    update_facts(release, "Load a bundle", loaded=tuple(sorted(loaded)))
    for channel in channels:
        drive_sync(data, channel.name, SyncOptions(progress=progress, upkeep=False), take)


def _store_packages(release: Release, bundle: Bundle, progress: Progress) -> None:
    names = [name for name in bundle.manifest.packages if not (release.folder / name).exists()]
    for done, name in enumerate(names):
        progress("store packages", done, len(names))
        path = release.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.locked(path.parent, shared=True), files.replacing(path) as file:
            with bundle.open(name) as rpm:
                shutil.copyfileobj(rpm, file)
            file.flush()
            os.fsync(file.fileno())


def _take_tag(
    data: Data, release: Release, intake: Intake, manifest: Manifest, allow_rollback: bool
) -> list[str]:
    tag = manifest.tag
    wanted = {release.current_name(name): id for name, id in manifest.snapshots.items()}
    theirs = intake.tags().get(tag, {})
    last = next(taglog.moves(release, tag, intake.followed(tag, theirs, allow_rollback)), None)
    if not (last and wanted.items() <= last.ids.items()):
        raise BadData(f"the bundle's moves do not lead {tag} to its snapshots")
    for name, id in wanted.items():
        channel = release.channel(name)
        listed = kept_packages.listed_packages(channel, channel.snapshot(id))
        if missing := not_kept(release, listed):
            raise BadData(f"the bundle lacks {kept_packages.name_some(p.nevra for p in missing)}")
    return intake.take_tag(data, tag, theirs, allow_rollback)
