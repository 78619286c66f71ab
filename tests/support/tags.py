"""Tag operations for tests that run the server in their own process."""

from gitmeta_mirror.fleet import apply
from gitmeta_mirror.fleet.moving import MoveTo
from gitmeta_mirror.fleet.operations import Delete
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.store import taglog
from gitmeta_mirror.store.moves import TagState
from gitmeta_mirror.store.tags import last_move


def move_tag(data, channel, tag, snapshot, note=""):
    """Move one channel's tag to a snapshot, or without one delete it."""
    release, name = channel.name
    operation = MoveTo(tag, snapshot.id, channel=name) if snapshot else Delete(tag, channel=name)
    return apply.run(data, release, operation, MoveOptions(note=note))


def record_move(channel, tag, snapshot):
    """Only record that: fetch no RPM, and leave the static files to the next sync."""
    release, name = channel.release, channel.name.channel
    last = last_move(release, tag)
    ids = {**(last.ids if last else {}), name: snapshot and snapshot.id}
    state = TagState(snapshots={name: id for name, id in ids.items() if id})
    taglog.store_record(release, tag, taglog.write_move(release, tag, state, "Move", channel=name))


def all_refs(release):
    return {name: release.refs.read(name) for name in release.refs.names()}
