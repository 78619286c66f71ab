"""A channel's static files: work out which should exist, make those, and remove the rest."""

import itertools
from dataclasses import dataclass, field

from gitmeta_format import files, static
from gitmeta_format.static import Base, Pointer
from gitmeta_format.tree import VIEWS
from gitmeta_mirror.data import Data
from gitmeta_mirror.static.bases import LONGEST_CHAIN, current_base
from gitmeta_mirror.static.packs import write_pack
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.status import read_status
from gitmeta_mirror.store.tags import list_tags, tag_moves
from gitmeta_mirror.store.views import view_commit, view_commits

WINDOW = LONGEST_CHAIN + static.LONGEST_STEP  # snapshots that keep their steps and pointers
_TAG_MOVES = 4  # a tag has direct packs from the snapshots that it last named


@dataclass
class _Plan:
    packs: dict[str, tuple[str, str]] = field(default_factory=dict)  # path: start, end
    pointers: dict[str, Pointer] = field(default_factory=dict)


def pointer_to(data: Data, channel: Channel, snapshot: Snapshot, commit: str) -> Pointer:
    settings = data.settings.channel(channel.name)
    keeps_packages = bool(settings and settings.keep_packages)
    return Pointer(commit, snapshot.sequence, snapshot.repomd, packages=keeps_packages)


def find_pointer(data: Data, channel: Channel, view: str, snapshot: Snapshot) -> Pointer:
    """A pointer to any snapshot, also one that has no file."""
    return pointer_to(data, channel, snapshot, view_commit(channel, view, snapshot))


def update_site(data: Data, channel: Channel, packs: bool = True) -> None:
    """Packs are written before the pointers that lead to them, and `head` last."""
    root = channel.release.static
    with channel.lock("static"), channel.release.writing():
        window = list(itertools.islice(channel.history(), WINDOW))[::-1]
        base = current_base(channel)
        for view in VIEWS:
            plan = _plan(data, channel, view, window, base)
            for path, (start, end) in plan.packs.items():
                if packs and not (root / path).exists():
                    write_pack(channel.release, start, end, root / path)
            for path, pointer in plan.pointers.items():
                files.write_file(root / path, static.render_pointer(pointer))
            for file in (root / channel.name.channel / view).glob("*/[!.]*"):
                path = f"{channel.name.channel}/{view}/{file.parent.name}/{file.name}"
                is_base = file.parent.name == "packs" and file.name.startswith("base-")
                if not (is_base or path in plan.packs or path in plan.pointers):
                    files.remove(file)


def _plan(
    data: Data, channel: Channel, view: str, window: list[Snapshot], base: Base | None
) -> _Plan:
    name, plan, oldest = channel.name.channel, _Plan(), window[0].sequence
    tags = list_tags(channel)
    earlier = {
        tag: [move.snapshot for move in tag_moves(channel, tag, _TAG_MOVES) if move.snapshot]
        for tag in tags
    }
    needed = [oldest, *(s.sequence for snapshots in earlier.values() for s in snapshots)]
    commits = view_commits(channel, view, min(needed))

    def point(snapshot: Snapshot, *selectors: str, direct: tuple[str, ...] = ()) -> Pointer:
        pointer = pointer_to(data, channel, snapshot, commits[snapshot.sequence])
        pointer = pointer._replace(direct=direct)
        plan.pointers |= {static.pointer_path(name, view, s): pointer for s in selectors}
        return pointer

    window = [snapshot for snapshot in window if snapshot.sequence in commits]
    for snapshot in window:
        to = snapshot.sequence
        steps = [(to - span, span) for span in static.spans_into(to) if to - span >= oldest]
        for start, span in [*steps, (to, -1)] if steps else ():
            path = static.step_path(name, view, commits[start], span)
            plan.packs[path] = commits[start], commits[start + span]
        point(snapshot, snapshot.id, snapshot.repomd)

    for tag, snapshot in tags.items():
        if snapshot.sequence in commits:
            end = commits[snapshot.sequence]
            sequences = {s.sequence for s in earlier[tag]} | ({base.sequence} if base else set())
            starts = sorted({commits[n] for n in sequences if n in commits} - {end})
            plan.packs |= {static.direct_path(name, view, s, end): (s, end) for s in starts}
            direct = tuple(map(static.short, starts))
            point(snapshot, tag, snapshot.id, snapshot.repomd, direct=direct)

    if window:
        layers = base and base._replace(layers=base.layers[: VIEWS.index(view) + 1])
        checked = int(read_status(channel).checked)
        head = point(window[-1])._replace(
            checked=checked, oldest=oldest if oldest > 1 else 0, base=layers
        )
        plan.pointers[static.head_path(name, view)] = head
    return plan
