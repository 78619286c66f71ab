"""Plans for readers: which promotion comes next, and what it would do. They are cached."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import BinaryIO

from gitmeta_format.checksum import sha256
from gitmeta_format.errors import Busy, GitmetaError, NotFound, UsageError
from gitmeta_format.names import LATEST, is_lock
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet import apply, effects, shapes
from gitmeta_mirror.fleet.moving import MoveTo
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.history import diffs
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.matching import advisory_matches
from gitmeta_mirror.history.paging import Part, Window
from gitmeta_mirror.history.selectors import resolve_move, snapshots_named
from gitmeta_mirror.smart.streamcache import StreamCache
from gitmeta_mirror.solver.beneath import releases_beneath
from gitmeta_mirror.store.blocks import read_blocks
from gitmeta_mirror.store.facts import require_finished
from gitmeta_mirror.store.moves import Move
from gitmeta_mirror.store.release import Release
from gitmeta_mirror.store.status import read_status
from gitmeta_mirror.store.tags import last_move, live_tags

_EARLY = ("dev", "devel", "development", "test", "testing", "qa", "stage", "staging", "canary")
_PRODUCTION = ("prod", "production", "stable")
_MOST_PREVIEWS = 6
_CACHE_VERSION = 2  # raise it when the same state and selector come to give another plan


@dataclass(frozen=True)
class Preview:
    """The plan of `gitmeta tag RELEASE TAG SOURCE`, or why that is refused."""

    source: str
    result: shapes.MoveResult | None
    refusal: str
    _rows: bytes  # JSON, which only the page that lists them parses

    def packages(self, release: Release, window: Window, text: str) -> Part[shapes.PlannedPackage]:
        @cache
        def wanted(channel: str) -> Callable[[shapes.PlannedPackage], bool]:
            with current_index(release.channel(channel)) as index:
                return diffs.package_filter(index, text)

        rows = (row for row in self._parsed.packages if not text or wanted(row.channel)(row))
        return window.take_sorted(rows, lambda row: row.channel)

    def advisories(self, window: Window, text: str) -> Part[shapes.PlannedAdvisory]:
        """Return the plan's advisories that match, security ones first and by severity."""
        rows = (row for row in self._parsed.advisories if advisory_matches(row.advisory, text))
        return window.take_sorted(rows, lambda row: f"{row.advisory.urgency}{row.id}")

    @cached_property
    def _parsed(self) -> shapes.PlanRows:
        return shapes.PlanRows.model_validate_json(self._rows)


def likeliest_pin(tags: Iterable[str]) -> str | None:
    """The tag that machines most likely follow: one named for production, or else the last."""
    names = [tag for tag in tags if not is_lock(tag)]
    return next((tag for tag in (*_PRODUCTION, *reversed(names)) if tag in names), None)


def stages(release: Release) -> list[Move]:
    """The tags that move as a whole, in the order in which updates pass them.

    Their names decide where they can, and then the newest state comes first.
    """

    def place(move: Move) -> tuple[int, int]:
        rank = (move.tag in _PRODUCTION) - (move.tag in _EARLY)
        return rank, -sum(snapshot.sequence for snapshot in move.snapshots.values())

    return sorted(
        (m for m in live_tags(release).values() if m.joint_selector and not is_lock(m.tag)),
        key=place,
    )


def next_promotions(data: Data, release: Release, stages: list[Move]) -> dict[str, Preview]:
    """Preview each of the first stages from the nearest one before it that is not behind it."""

    def can_promote(source: Move, target: Move) -> bool:
        theirs = source.snapshots
        return all(
            n in theirs and theirs[n].sequence >= s.sequence for n, s in target.snapshots.items()
        )

    found = {}
    for number, target in enumerate(stages[:_MOST_PREVIEWS]):
        earlier = (stage.tag for stage in reversed(stages[:number]) if can_promote(stage, target))
        with contextlib.suppress(GitmetaError):  # the tag's card must show all the same
            found[target.tag] = preview(data, release, MoveTo(target.tag, next(earlier, LATEST)))
    return found


def preview(data: Data, release: Release, move: MoveTo) -> Preview:
    """Plan a move, or read that plan from the cache.

    Raises if the tag or the selector names nothing. Equal requests share one computation.
    """
    key, text = _key(data, release, move), b""

    def make(file: BinaryIO) -> None:
        computed = _compute(data, release.name, move)
        if _key(data, data.release(release.name), move) != key:
            raise Busy("a tag or a channel changed while a preview was made")
        file.write(computed)

    with contextlib.suppress(OSError):  # a full disk
        text = b"".join(plan_cache(data, release).stream(key, make))
    if text.count(b"\n") < 3:
        text = _compute(data, release.name, move)
    refusal, result, rows, _ = text.split(b"\n")
    parsed = shapes.MoveResult.model_validate_json(result) if result else None
    return Preview(move.selector, parsed, refusal.decode(), rows)


def _key(data: Data, release: Release, move: MoveTo) -> str:
    """A hash of all that the plan depends on."""
    require_finished(release)
    if not ((last := last_move(release, move.tag)) and last.ids):
        raise NotFound(f"{release.name} has no tag {move.tag}")
    source = resolve_move(release, move.selector)
    place = snapshots_named(release, move.selector, source)
    heads = {c.name: (c.latest.id, read_status(c).error) for c in release.readable_channels()}
    beneath = [
        (channel.name, snapshot.id, data.may_be_private(channel.name.release))
        for channel, snapshot in releases_beneath(data, release.name, move.tag)
    ]
    is_strict = move.tag in data.settings.release(release.name).strict_tags
    key = data.settings.server.signing_key
    signer = key and key.exists() and key.stat().st_mtime_ns
    inputs = last, move, source, place, heads, beneath, is_strict, signer, read_blocks(release)
    return sha256(repr((_CACHE_VERSION, inputs)).encode())


def _compute(data: Data, release: str, move: MoveTo) -> bytes:
    """Three lines: why the move is refused, or else its result and its rows as JSON."""
    try:
        plan = apply.try_out(data, release, move, MoveOptions())
    except UsageError as error:
        return f"{printable(error)}\n\n\n".encode()
    rows = effects.plan_rows(plan)
    return (
        f"\n{effects.describe(plan, rows).model_dump_json()}\n{rows.model_dump_json()}\n".encode()
    )


def plan_cache(data: Data, release: Release) -> StreamCache:
    return StreamCache(release.folder / "cache" / "plans", data.settings.server.cache_bytes)
