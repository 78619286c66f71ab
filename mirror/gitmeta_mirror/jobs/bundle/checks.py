"""Checking that a bundle is whole and fits this server, without changing anything."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from gitmeta_format.checksum import Checksum, Digest
from gitmeta_format.errors import BadData, NotFound, UsageError
from gitmeta_format.limits import CHUNK_BYTES
from gitmeta_format.names import check_tag
from gitmeta_format.signature import verify_signature
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet.apply import make_plan
from gitmeta_mirror.fleet.effects import describe
from gitmeta_mirror.fleet.operations import Lock
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.jobs.bundle.history import channels_of, intake_of, unpack_history
from gitmeta_mirror.jobs.bundle.layout import HISTORY, SIGNATURE, Bundle
from gitmeta_mirror.progress import Progress
from gitmeta_mirror.store.facts import require_finished
from gitmeta_mirror.store.release import Sandbox
from gitmeta_mirror.store.renames import Renames


def verify_file(bundle: Bundle, keys: Sequence[Path], progress: Progress) -> None:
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


def check_server(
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
        plan = make_plan(data, release, Lock(manifest.tag, place), MoveOptions(allow_broken=True))
        return describe(plan).warnings
    return []


def _check_continues(release: Sandbox, bundle: Bundle, allow_rollback: bool) -> None:
    """Refuse a bundle whose history or moves have parted from those here."""
    require_finished(release)
    manifest, objects = bundle.manifest, release.git_dir / "objects"
    aside = {"GIT_OBJECT_DIRECTORY": release.objects, "GIT_ALTERNATE_OBJECT_DIRECTORIES": objects}
    unpack_history(release, bundle, {key: str(path) for key, path in aside.items()})
    intake = intake_of(release, manifest)
    for channel in channels_of(release, manifest):
        intake.new_snapshots(channel)
    intake.followed(manifest.tag, intake.tags().get(manifest.tag, {}), allow_rollback)
