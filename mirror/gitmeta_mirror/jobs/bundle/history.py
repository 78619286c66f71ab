"""The snapshots and moves in a bundle, as a server that loads it sees them."""

import shutil
import tempfile

from gitmeta_format.errors import UsageError
from gitmeta_format.names import ChannelName
from gitmeta_mirror.jobs.bundle.layout import HISTORY, Bundle, Manifest
from gitmeta_mirror.jobs.incoming import Intake
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.store.blocks import BLOCK_REFS
from gitmeta_mirror.store.gitcmd import run_git
from gitmeta_mirror.store.release import Channel, Release

SENDER = "the bundle"

_BRANCHES = "refs/heads/"


def unpack_history(release: Release, bundle: Bundle, env: dict[str, str] | None = None) -> None:
    """Store the bundle's git objects. No ref names them yet."""
    with tempfile.NamedTemporaryFile() as history:
        with bundle.open(HISTORY) as file:
            shutil.copyfileobj(file, history)
        history.flush()
        run_git(release.git_dir, "bundle", "unbundle", history.name, env=env)


def channels_of(release: Release, manifest: Manifest) -> list[Channel]:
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


def intake_of(release: Release, manifest: Manifest, progress: Progress = no_progress) -> Intake:
    """Offer the bundle's refs to a release, with the names that its channels have here."""
    refs = {BLOCK_REFS + id: id for id in manifest.blocks}
    for ref, id in manifest.refs.items():
        theirs = Channel(release, ref.split("/")[2])
        refs[theirs.ref_for(ref, release.channel(theirs.name.channel))] = id
    return Intake(release, refs, SENDER, progress, is_bundle=True)
