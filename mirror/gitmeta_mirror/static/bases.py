"""Base packs, from which a new client starts. They are costly, so they are made seldom.

A base has one layer for each view, so no file is compressed twice.
"""

from pydantic import TypeAdapter, ValidationError

from gitmeta_format import files
from gitmeta_format.limits import MIB
from gitmeta_format.static import Base, base_paths, delta_path, route, short
from gitmeta_format.tree import VIEWS, SnapshotTree, view_for
from gitmeta_mirror.progress import Progress
from gitmeta_mirror.static.packs import write_layer
from gitmeta_mirror.static.shape import shape_of
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.views import view_commit, view_commits

LONGEST_CHAIN = 128  # snapshots since the base
_MOST_GROWTH = 0.15  # of the deltas since the base, against its size
# A larger layer is compressed quickly. That costs the core layer most, and every client gets it.
_THOROUGH_BYTES = {"core": 48 * MIB, "files": 8 * MIB, "full": 8 * MIB}
_KEPT = 2  # the one before stays, for clients that are still downloading it
_LIST = TypeAdapter(list[Base])


def current_base(channel: Channel) -> Base | None:
    for base in _listed(channel)[:1]:
        paths = base_paths(channel.name.channel, base)
        if all((channel.release.static / path).exists() for path in paths):
            return base
    return None


def _listed(channel: Channel) -> list[Base]:
    try:
        return _LIST.validate_json(files.read_file(channel.folder / "bases.json"))
    except ValidationError:
        return []


def needs_base(channel: Channel) -> bool:
    if shape_of(channel).lean:
        return False
    base, head = current_base(channel), channel.latest
    if base is None or not 0 <= head.sequence - base.sequence < LONGEST_CHAIN:
        return True
    name, static, base_bytes = channel.name.channel, channel.release.static, 0
    for view, layer, path in zip(VIEWS, base.layers, base_paths(name, base), strict=True):
        commits = view_commits(channel, view, base.sequence)
        if short(commits.get(base.sequence, "")) != layer:
            return True
        base_bytes += (static / path).stat().st_size
        at, delta_bytes = base.sequence, 0
        for span in route(at, max(commits)) or ():
            delta = static / delta_path(name, view, commits[at], span)
            delta_bytes += delta.stat().st_size if delta.exists() else 0
            at += span
        if delta_bytes > _MOST_GROWTH * base_bytes:
            return True
    return False


def _plain_bytes(tree: SnapshotTree, view: str) -> int:
    """About how much a view adds to the one before it, decompressed."""
    records = (record for type, record in tree.repomd.stored.items() if view_for([type]) == view)
    return sum(record.open_size or 10 * (record.size or 0) for record in records)


def make_base(channel: Channel, progress: Progress) -> None:
    """The caller holds the upkeep lock."""
    name, static = channel.name.channel, channel.release.static
    with channel.lock("sync"):  # so that the views are level with the branch
        head = channel.latest
        commits = [view_commit(channel, view, head) for view in VIEWS]
    base = Base(head.sequence, tuple(map(short, commits)))
    with channel.release.writing():
        starts = [None, *commits[:-1]]
        layers = zip(VIEWS, starts, commits, base_paths(name, base), strict=True)
        for view, start, end, path in layers:
            if not (static / path).exists():
                quick = _plain_bytes(channel.tree(head), view) > _THOROUGH_BYTES[view]
                write_layer(channel.release, start, end, static / path, quick, progress)
    kept = list(dict.fromkeys([base, *_listed(channel)]))[:_KEPT]
    files.write_file(channel.folder / "bases.json", _LIST.dump_json(kept))
    wanted = {static / path for base in kept for path in base_paths(name, base)}
    for stale in set(static.glob(f"{name}/*/packs/base-*")) - wanted:
        files.remove(stale)
