"""A replica: it takes a channel's record from the primary by git, and derives the rest itself."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator

from pydantic import ValidationError

from gitmeta_format import files
from gitmeta_format.errors import BadData, NotFound, UsageError
from gitmeta_format.names import ChannelName, check_tag
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.primary_server import Primary
from gitmeta_mirror.history.shapes import Lineage
from gitmeta_mirror.jobs.driver import Outcome, SyncOptions, drive_sync
from gitmeta_mirror.jobs.incoming import Intake, Waiting
from gitmeta_mirror.jobs.rename import rename, renames_to_follow
from gitmeta_mirror.repos.kept_packages import name_some, secure_new_tags
from gitmeta_mirror.store import taglog
from gitmeta_mirror.store.blocks import BLOCK_REFS
from gitmeta_mirror.store.curated import curated_ref
from gitmeta_mirror.store.refs import INCOMING
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.status import read_status, update_status

_SENDER = "the primary"
_log = logging.getLogger(__name__)


def primary_channels(data: Data) -> dict[ChannelName, bool]:
    """The channels to follow, and whether each is private on the primary.

    What the primary has renamed or made private becomes so here first.
    """
    with Primary(data.settings) as primary:
        releases = primary.releases()
        found = {ChannelName(r.name, name): r.private for r in releases for name in r.channels}
        here = {channel.name for channel in data.channels()}
        for release in {name.release for name in found.keys() - here if here}:
            try:
                lineage = Lineage.model_validate_json(primary.lineage(release))
            except ValidationError:
                raise BadData(f"the primary's lineage of {release} is not valid") from None
            for old, new in renames_to_follow(data, release, lineage):
                rename(data, old, new, by=_SENDER)
                _log.warning("renamed %s to %s, as the primary has", old, new)
        listed = {data.renames.current(release.name): release.private for release in releases}
        for name in (each.name for each in data.releases() if not data.is_private(each.name)):
            if listed[name] if name in listed else primary.needs_login(name):
                data.make_private(name)
    return found


def followed_channels(
    data: Data, listed: dict[ChannelName, bool], only: ChannelName | str | None
) -> list[ChannelName]:
    """The primary's channels, or `only` one channel or one release's."""
    if isinstance(only, ChannelName):
        return [only]
    current = data.renames.current
    return [name for name in listed if not only or current(only) == current(name.release)]


def follow(
    data: Data, listed: dict[ChannelName, bool], name: ChannelName, options: SyncOptions
) -> Outcome:
    """Bring one channel level with the primary. `listed` is from `primary_channels`."""
    with data.using(name.release, create=True) as data:
        name = _name_there(data, listed, name)
        here = data.current_name(name)
        if listed[name] and not data.settings.release(here.release).private:
            raise UsageError(
                f"{name.release} is private on the primary, and would be public here; "
                f'give it tokens or users under [releases."{here.release}"]'
            )

        def take(channel: Channel) -> Outcome:
            with Primary(data.settings) as primary:
                return _take(data, primary, name, channel, options)

        outcome = drive_sync(data, name, options, take)
        # A move arrives with its last channel, and may concern them all.
        channels = data.release(name.release).readable_channels()
        missing = [line for c in channels for line in secure_new_tags(data, c, options.progress)]
    lacking = (f"could not keep {name_some(missing, 5, '; ')}",) if missing else ()
    return dataclasses.replace(outcome, warnings=outcome.warnings + lacking)


def _name_there(data: Data, listed: dict[ChannelName, bool], name: ChannelName) -> ChannelName:
    """The primary's name for the channel. A name that is former only here must not merge two."""
    current = data.renames.current
    same = (each for each in listed if current(str(each)) == current(str(name)))
    if not (there := name if name in listed else next(same, None)):
        raise NotFound(f"the primary has no channel {name}, or shows it only with a login")
    taken = {text for each in listed for text in (str(each), each.release)}
    for text in (there.release, str(there)):
        if current(text) != text and current(text) in taken:
            raise UsageError(
                f"the primary has both {text} and {current(text)}, and here the first is a former "
                f"name of the second; run `gitmeta retire {text}` here to free it"
            )
    return there


def _take(
    data: Data, primary: Primary, there: ChannelName, channel: Channel, options: SyncOptions
) -> Outcome:
    release = channel.release
    # Before the fetch, so that `checked` is never about a later snapshot than the one fetched.
    head, mirrors = primary.head(there), primary.package_mirrors(there)
    options.progress(f"fetch {channel.name}", 0, None)
    theirs = Channel(release, there.channel)
    pairs = {ref: theirs.ref_for(ref, channel) for ref in (theirs.branch, curated_ref(theirs, "*"))}
    pairs |= {f"{folder}/*": f"{folder}/*" for folder in taglog.REF_FOLDERS}
    pairs[f"{BLOCK_REFS}*"] = f"{BLOCK_REFS}*"
    with _fetching(release):
        refspecs = (f"+{ref}:{INCOMING}{to.removeprefix('refs/')}" for ref, to in pairs.items())
        primary.fetch(release, there.release, refspecs)
        intake = Intake(release, release.incoming(), _SENDER, options.progress)
        intake.take_blocks(drop_others=options.allow_rollback)
    new = intake.take_snapshots(channel)
    with _fetching(release):  # another channel's sync may have fetched later moves by now
        intake = Intake(release, release.incoming(), _SENDER, options.progress)
        warnings = tuple(_take_tags(data, release, intake, options.allow_rollback))
    if new is None:
        warning = "the primary is behind this replica, which keeps its newer snapshots"
        return Outcome("behind", channel.latest, (warning, *warnings), problem=warning)
    status = read_status(channel)
    is_due = new or not status.url_digests or mirrors != status.mirrors
    urls = primary.upstream_digests(there) if is_due else ()
    update_status(channel, mirrors=mirrors, url_digests=urls or status.url_digests)
    if head and head.checked and head.sequence <= channel.latest.sequence:
        update_status(channel, checked=head.checked)
    problem = next(iter(warnings), None)
    return Outcome("new" if new else "unchanged", channel.latest, warnings, problem)


def _take_tags(data: Data, release: Release, intake: Intake, force: bool) -> Iterator[str]:
    """Follow the primary's tags.

    One that cannot be followed yields a warning, and stops nothing.
    """
    theirs = intake.tags()
    for tag in sorted({*theirs, *taglog.tag_names(release)}):
        try:
            yield from intake.take_tag(data, check_tag(tag), theirs.get(tag, {}), force)
        except Waiting:  # for another channel's sync; `status` shows it meanwhile
            continue
        except (BadData, UsageError) as error:
            yield str(error)


@contextlib.contextmanager
def _fetching(release: Release) -> Iterator[None]:
    """Lock the refs that arrive from the primary, and clear away what a killed fetch has left."""
    with files.locked(release.folder / "fetch.lock"):
        for path in release.git_dir.glob(f"{INCOMING}**/*.lock"):
            files.remove(path)
        for path in release.git_dir.glob("objects/pack/*.keep"):
            if files.read_file(path):  # git names its process in them; upkeep's are empty
                files.remove(path)
        yield
