"""The one way in which a tag's record changes, for a move made here or on another server.

stage     write the packs, and the pointers that name the move itself, on every channel
record    take the tag's own pointers away, then change the one ref that says where it is
switch    write the tag's own pointers again

Whatever stops this, no pointer says other than the record, and doing it again is safe. A client
asks for its other channels by the move's name, which is why those pointers come first.
"""

import contextlib
from collections.abc import Iterator

from gitmeta_format import files
from gitmeta_format.errors import GitmetaError
from gitmeta_mirror.data import Data
from gitmeta_mirror.static.shape import has_packs
from gitmeta_mirror.static.tagfiles import TagFiles, shows, withdraw
from gitmeta_mirror.static.writer import SiteWriter
from gitmeta_mirror.store import taglog
from gitmeta_mirror.store.release import Channel, Release


def switch_tag(data: Data, release: Release, tag: str, record: taglog.Record) -> list[str]:
    """Give a tag this record, and serve it. The caller holds the tag's lock.

    If this raises, the tag has not moved. What goes wrong later is returned as a warning.
    """
    move = next(taglog.moves(release, tag, record), None)
    channels = [c for c in release.readable_channels() if not shows(c, tag, move)]
    for channel in channels:
        with _tag_files(data, channel) as tag_files:
            tag_files.stage(tag, record)
    with switching(release):
        try:
            for channel in channels:
                withdraw(channel, tag)
            taglog.store_record(release, tag, record)
        finally:
            failures = _write_pointers(data, channels, tag)
    return [
        f"{tag} has moved, and the service serves it, but the next sync or `gitmeta check` must "
        f"write its static files: {failure}"
        for failure in failures[:1]
    ]


def switching(
    release: Release, shared: bool = False, wait: bool = True
) -> contextlib.AbstractContextManager[None]:
    """Lock the moment in which a move has its pointers away. Share it to read them all at once."""
    return files.locked(release.folder / "switch.lock", shared, wait)


def _write_pointers(data: Data, channels: list[Channel], tag: str) -> list[Exception]:
    failures: list[Exception] = []
    for channel in channels:
        try:
            with _tag_files(data, channel) as tag_files:
                tag_files.write(tag)
        except (GitmetaError, OSError) as error:
            failures.append(error)
            withdraw(channel, tag)  # a sync may have put the old ones back meanwhile
    return failures


@contextlib.contextmanager
def _tag_files(data: Data, channel: Channel) -> Iterator[TagFiles]:
    with channel.lock("static"), channel.release.writing():
        writer = SiteWriter(data, channel, has_packs(channel))
        yield TagFiles(writer, in_a_hurry=True)
        writer.flush()
