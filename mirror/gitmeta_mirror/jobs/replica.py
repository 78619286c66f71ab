"""A replica: it takes a channel's record from the primary by git, and derives the rest itself."""

import dataclasses

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.primary_server import Primary
from gitmeta_mirror.jobs.driver import Outcome, SyncOptions, drive_sync
from gitmeta_mirror.jobs.incoming import Intake, fetching, refspecs
from gitmeta_mirror.progress import Progress
from gitmeta_mirror.repos.kept_packages import name_some, secure_new_tags
from gitmeta_mirror.store.curated import curated_ref
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.release_tags import RELEASE_MOVES
from gitmeta_mirror.store.status import update_status
from gitmeta_mirror.store.tags import moves_ref


def primary_channels(data: Data) -> dict[ChannelName, bool]:
    """The channels to follow, and whether each is private on the primary."""
    with Primary(data.settings) as primary:
        return primary.channels()


def follow(
    data: Data, listed: dict[ChannelName, bool], name: ChannelName, options: SyncOptions
) -> Outcome:
    """Bring one channel level with the primary. `listed` is from `primary_channels`."""
    if name not in listed:
        raise NotFound(f"the primary has no channel {name}, or shows it only with a login")
    if listed[name] and not data.settings.release(name.release).private:
        raise UsageError(
            f"{name.release} is private on the primary, and would be public here; "
            f'give it tokens or users under [releases."{name.release}"]'
        )
    siblings = {data.current_name(each).channel for each in listed if each.release == name.release}

    def take(channel: Channel) -> Outcome:
        with Primary(data.settings) as primary:
            return _take(primary, channel, siblings, options.progress)

    outcome = drive_sync(data, name, options, take)
    # A release-wide move arrives with its last channel, and may concern them all.
    channels = data.release(name.release).readable_channels()
    missing = [line for c in channels for line in secure_new_tags(data, c, options.progress)]
    lacking = (f"could not keep {name_some(missing, 5, '; ')}",) if missing else ()
    return dataclasses.replace(outcome, warnings=outcome.warnings + lacking)


def _take(primary: Primary, channel: Channel, siblings: set[str], progress: Progress) -> Outcome:
    # Before the fetch, so that `checked` is never about a later snapshot than the one fetched.
    head, mirrors = primary.head(channel.name), primary.package_mirrors(channel.name)
    progress(f"fetch {channel.name}", 0, None)
    refs = channel.branch, curated_ref(channel, "*"), moves_ref(channel, "*"), f"{RELEASE_MOVES}*"
    with fetching(channel.release):
        primary.fetch(channel.release, refspecs(refs))
    intake = Intake(channel.release, "the primary", progress)
    new = intake.take_snapshots(channel)
    if new is None:
        warning = "the primary is behind this replica, which keeps its newer snapshots"
        return Outcome("behind", channel.latest, (warning,), problem=warning)
    warnings = (*intake.take_own_tags(channel), *intake.take_release_tags(siblings))
    update_status(channel, mirrors=mirrors)
    if head and head.checked and head.sequence <= channel.latest.sequence:
        update_status(channel, checked=head.checked)
    problem = next(iter(warnings), None)
    return Outcome("new" if new else "unchanged", channel.latest, warnings, problem)
