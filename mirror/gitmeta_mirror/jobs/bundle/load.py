"""Loading a bundle. The whole file is verified before anything changes, and the tag moves last."""

import functools
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.checksum import Checksum, Digest
from gitmeta_format.errors import BadData, UsageError
from gitmeta_format.limits import CHUNK_BYTES
from gitmeta_format.names import ChannelName, check_tag
from gitmeta_format.signature import verify_signature
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs.bundle.layout import HISTORY, SIGNATURE, Bundle, Manifest, open_bundle
from gitmeta_mirror.jobs.driver import Outcome, SyncOptions, drive_sync
from gitmeta_mirror.jobs.incoming import Intake, fetching, refspecs
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.repos import kept_packages
from gitmeta_mirror.repos.package_files import no_pruning
from gitmeta_mirror.static.shape import mark_loaded
from gitmeta_mirror.static.tagfiles import serve_tag
from gitmeta_mirror.store.gitcmd import run_git
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.tags import tag_state


def load(
    data: Data,
    path: Path,
    keys: Sequence[Path] = (),
    dry_run: bool = False,
    progress: Progress = no_progress,
) -> Manifest:
    """With `keys`, one of them must have signed the bundle. A dry run only verifies the file."""
    with open_bundle(path) as bundle:
        manifest = bundle.manifest
        _verify(bundle, keys, progress)
        _check_server(data, bundle)
        if dry_run:
            return manifest
        release = data.release(manifest.release, create=True)
        _fetch_history(release, bundle)
        channels = [
            ref.removeprefix("refs/heads/")
            for ref in manifest.refs
            if ref.startswith("refs/heads/")
        ]
        for name in channels:
            take = functools.partial(_take_snapshots, progress=progress)
            drive_sync(data, ChannelName(release.name, name), SyncOptions(progress=progress), take)
        with no_pruning(release):  # the marks keep the packages until the tag does
            for name, id in manifest.snapshots.items():
                kept_packages.mark_used(release.channel(name), release.channel(name).snapshot(id))
        _store_packages(release, bundle, progress)
    _take_tag(data, release, manifest, channels)
    return manifest


def _verify(bundle: Bundle, keys: Sequence[Path], progress: Progress) -> None:
    if keys:
        signature = bundle.read(SIGNATURE) if SIGNATURE in bundle.members else None
        try:
            verify_signature(bundle.raw_manifest, signature, [key.read_bytes() for key in keys])
        except BadData:
            raise BadData("the bundle is not signed by that key") from None
    _expect(bundle, HISTORY, Checksum("sha256", bundle.manifest.history_sha256))
    names = [name for name in bundle.manifest.packages if name in bundle.members]
    for done, name in enumerate(names):
        progress("verify packages", done, len(names))
        _expect(bundle, name, Checksum(name.split("/")[1], Path(name).stem))


def _expect(bundle: Bundle, name: str, checksum: Checksum) -> None:
    digest = Digest(checksum.kind)
    with bundle.open(name) as file:
        while chunk := file.read(CHUNK_BYTES):
            digest.update(chunk)
    digest.expect(checksum, f"the bundle is damaged: {name}")


def _check_server(data: Data, bundle: Bundle) -> None:
    """Refuse unless this server may take the bundle, and has all that it builds on."""
    manifest = bundle.manifest
    name = manifest.release
    check_tag(manifest.tag)
    if data.settings.server.primary:
        raise UsageError("this server is a replica; load the bundle on its primary")
    if manifest.private and not data.settings.release(name).private:
        raise UsageError(
            f"{name} is private where the bundle was made, and would be public here; "
            f'give it tokens or users under [releases."{name}"]'
        )
    release = data.release(name) if name in data.release_names() else None
    if not all(release and id in release.repo.odb for id in manifest.builds_on):
        raise UsageError("the bundle builds on an earlier one; load that first")
    absent = (rpm for rpm in manifest.packages if rpm not in bundle.members)
    if lacking := [rpm for rpm in absent if not (release and (release.folder / rpm).exists())]:
        raise BadData(
            f"{len(lacking)} of the tag's RPMs are neither in the bundle nor on this server; "
            "the file is cut short, or an earlier bundle is missing"
        )


def _fetch_history(release: Release, bundle: Bundle) -> None:
    with fetching(release), release.writing(), tempfile.NamedTemporaryFile() as history:
        with bundle.open(HISTORY) as file:
            shutil.copyfileobj(file, history)
        history.flush()
        options = "--quiet", "--no-tags", "--no-write-fetch-head"
        run_git(release.git_dir, "fetch", *options, history.name, *refspecs(bundle.manifest.refs))


def _take_snapshots(channel: Channel, progress: Progress) -> Outcome:
    new = Intake(channel.release, "the bundle", progress).take_snapshots(channel)
    mark_loaded(channel)
    return Outcome("new" if new else "unchanged", channel.latest)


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


def _take_tag(data: Data, release: Release, manifest: Manifest, channels: list[str]) -> None:
    intake, tag = Intake(release, "the bundle", no_progress), manifest.tag
    for name, id in manifest.snapshots.items():
        channel = release.channel(name)
        if missing := kept_packages.missing_packages(data, channel, channel.snapshot(id)):
            raise BadData(f"the bundle lacks {kept_packages.name_some(p.nevra for p in missing)}")
    problems = intake.take_release_tags(channels, tag)
    for name in () if problems else channels:
        problems += intake.take_own_tags(release.channel(name), tag)
    serve_tag(data, release.readable_channels(), tag)
    if problems or not manifest.snapshots.items() <= tag_state(release, tag).snapshots.items():
        raise BadData(
            next(iter(problems), f"the bundle's moves do not lead {tag} to its snapshots")
        )
