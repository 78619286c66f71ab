"""Loading a bundle. The whole file is verified before anything changes, and the tag moves last."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gitmeta_format import files
from gitmeta_format.checksum import Checksum, Digest
from gitmeta_format.errors import BadData, NotFound, UsageError
from gitmeta_format.limits import CHUNK_BYTES
from gitmeta_format.names import ChannelName, check_tag
from gitmeta_format.signature import verify_signature
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet.effects import describe
from gitmeta_mirror.fleet.operations import Lock
from gitmeta_mirror.fleet.plan import MoveOptions, make_plan
from gitmeta_mirror.jobs.bundle.layout import HISTORY, SIGNATURE, Bundle, Manifest, open_bundle
from gitmeta_mirror.jobs.driver import Outcome, SyncOptions, drive_sync, maintain
from gitmeta_mirror.jobs.incoming import Intake
from gitmeta_mirror.jobs.rename import rename, renames_to_follow
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.repos import kept_packages
from gitmeta_mirror.repos.package_files import not_kept
from gitmeta_mirror.store import taglog
from gitmeta_mirror.store.facts import read_facts, require_finished, update_facts
from gitmeta_mirror.store.gitcmd import run_git
from gitmeta_mirror.store.release import Channel, Release, Sandbox
from gitmeta_mirror.store.renames import Renames

_SENDER = "the bundle"
_BRANCHES = "refs/heads/"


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
    """With `keys`, one of them must have signed the bundle. A dry run stops before any change."""
    with open_bundle(path) as bundle:
        manifest = bundle.manifest
        _verify(bundle, keys, progress)
        renames = renames_to_follow(data, manifest.release, manifest.lineage)
        former = {new: old for old, new in renames}
        name = data.renames.current(former.get(manifest.release, manifest.release))
        if manifest.private and not dry_run and name in data.release_names():
            data.make_private(name)  # also if the bundle is then refused
        warnings = [f"the bundle renames {old} to {new}" for old, new in renames]
        warnings += _check_server(data.current(), name, bundle, renames, allow_rollback)
        if dry_run:
            return Loaded(manifest, warnings)
        for old, new in renames:
            rename(data, old, new, by=_SENDER)
        with data.using(manifest.release, create=True, alone=True) as data:
            release = data.release(manifest.release, create=True)
            _unpack_history(release, bundle)
            intake = Intake(release, _local_refs(release, manifest), _SENDER, progress)
            channels = _channels(release, manifest)
            _take_snapshots(data, release, intake, channels, progress)
            _store_packages(release, bundle, progress)
            warnings += _take_tag(data, release, intake, manifest, allow_rollback)
    for channel in channels:
        maintain(data, channel.name, SyncOptions(progress=progress))
    return Loaded(manifest, warnings)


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


def _check_server(
    data: Data, name: str, bundle: Bundle, renames: list[tuple[str, str]], allow_rollback: bool
) -> list[str]:
    """Refuse unless the release `name` may take the bundle and has what that builds on.

    Returns the warnings of the tag's move.
    """
    manifest = bundle.manifest
    check_tag(manifest.tag)
    if data.settings.server.primary:
        raise UsageError("this server is a replica; load the bundle on its primary")
    if manifest.private and not data.settings.release(name).private:
        raise UsageError(
            f"{name} is private where the bundle was made, and would be public here; "
            f'give it tokens or users under [releases."{name}"]'
        )
    release = None
    with contextlib.suppress(NotFound):
        release = data.release(name).sandbox()
    if not all(release and id in release.repo.odb for id in manifest.builds_on):
        raise UsageError(
            "the bundle builds on an earlier one; load that first, or one without --since"
        )
    absent = (rpm for rpm in manifest.packages if rpm not in bundle.members)
    if lacking := [rpm for rpm in absent if not (release and (release.folder / rpm).exists())]:
        raise BadData(
            f"{len(lacking)} of the tag's RPMs are neither in the bundle nor on this server; "
            "the file is cut short, or an earlier bundle is missing. One without --since has all"
        )
    if not release:
        return []
    # The bundle's new channel names stand for the old ones here, until those are renamed.
    pairs = ((new.split("/"), old.split("/")) for old, new in renames if "/" in old)
    coming = {f"{name}/{new[1]}": f"{name}/{old[1]}" for new, old in pairs}
    release.renames = Renames({**release.renames.table, **coming})
    _check_continues(release, bundle, allow_rollback)
    with contextlib.suppress(BadData):  # `check` reports a damaged tag
        channels = ((release.channel(each), id) for each, id in manifest.snapshots.items())
        place = {c.name.channel: c.snapshot(id) for c, id in channels if c.exists}
        return describe(make_plan(data, release, Lock(manifest.tag, place), MoveOptions())).warnings
    return []


def _check_continues(release: Sandbox, bundle: Bundle, allow_rollback: bool) -> None:
    """Refuse a bundle whose history or moves have parted from those here."""
    require_finished(release)
    manifest, objects = bundle.manifest, release.git_dir / "objects"
    aside = {"GIT_OBJECT_DIRECTORY": release.objects, "GIT_ALTERNATE_OBJECT_DIRECTORIES": objects}
    _unpack_history(release, bundle, {key: str(path) for key, path in aside.items()})
    intake = Intake(release, _local_refs(release, manifest), _SENDER, no_progress)
    for channel in _channels(release, manifest):
        intake.new_snapshots(channel)
    intake.followed(manifest.tag, intake.tags().get(manifest.tag, {}), allow_rollback)


def _unpack_history(release: Release, bundle: Bundle, env: dict[str, str] | None = None) -> None:
    """Store the bundle's git objects. No ref names them yet."""
    with tempfile.NamedTemporaryFile() as history:
        with bundle.open(HISTORY) as file:
            shutil.copyfileobj(file, history)
        history.flush()
        run_git(release.git_dir, "bundle", "unbundle", history.name, env=env)


def _channels(release: Release, manifest: Manifest) -> list[Channel]:
    """The channels whose history the bundle has. Two must not be one here."""
    names = (ref.removeprefix(_BRANCHES) for ref in manifest.refs if ref.startswith(_BRANCHES))
    found: dict[ChannelName, Channel] = {}
    for name in sorted(names, key=lambda name: release.current_name(name) != name):
        channel = release.channel(name)
        if found.setdefault(channel.name, channel) is not channel:
            raise UsageError(
                f"the bundle has both {name} and {channel.name.channel}, and here the first is a "
                f"former name of the second; run `gitmeta retire {release.name}/{name}` to free it"
            )
    return list(found.values())


def _local_refs(release: Release, manifest: Manifest) -> dict[str, str]:
    """The bundle's refs, with the names that its channels have here."""
    refs = {}
    for ref, id in manifest.refs.items():
        theirs = Channel(release, ref.split("/")[2])
        refs[theirs.ref_for(ref, release.channel(theirs.name.channel))] = id
    return refs


def _take_snapshots(
    data: Data, release: Release, intake: Intake, channels: list[Channel], progress: Progress
) -> None:
    def take(channel: Channel) -> Outcome:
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
    tag, wanted = (
        manifest.tag,
        {release.current_name(n): id for n, id in manifest.snapshots.items()},
    )
    theirs = intake.tags().get(tag, {})
    last = next(taglog.moves(release, tag, intake.followed(tag, theirs, allow_rollback)), None)
    if not (last and wanted.items() <= last.ids.items()):
        raise BadData(f"the bundle's moves do not lead {tag} to its snapshots")
    for name, id in wanted.items():
        channel = release.channel(name)
        if missing := not_kept(
            release, kept_packages.listed_packages(channel, channel.snapshot(id))
        ):
            raise BadData(f"the bundle lacks {kept_packages.name_some(p.nevra for p in missing)}")
    return intake.take_tag(data, tag, theirs, allow_rollback)
