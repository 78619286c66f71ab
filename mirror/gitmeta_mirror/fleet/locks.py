"""What a release's locks keep, and their expiry."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from gitmeta_format.errors import UsageError
from gitmeta_format.names import is_lock
from gitmeta_format.text import parse_seconds
from gitmeta_mirror.data import Data
from gitmeta_mirror.dates import format_time
from gitmeta_mirror.fleet import apply, shapes
from gitmeta_mirror.fleet.operations import Delete
from gitmeta_mirror.fleet.plan import MoveOptions, Operation, Plan
from gitmeta_mirror.repos.kept_packages import listed_packages
from gitmeta_mirror.repos.package_files import not_kept
from gitmeta_mirror.store.facts import read_facts
from gitmeta_mirror.store.moves import Move
from gitmeta_mirror.store.release import Release
from gitmeta_mirror.store.taglog import tag_names
from gitmeta_mirror.store.tags import last_move


@dataclass(frozen=True)
class SetExpiry(Operation):
    expires: datetime | None

    def edit(self, plan: Plan) -> str:
        plan.require_tag()
        if not is_lock(plan.tag):
            raise UsageError(f"{plan.tag} is not a lock, and only locks expire")
        plan.expires = self.expires
        return f"Expire at {format_time(self.expires)}" if self.expires else "Never expire"


class _Expire(Delete):
    def edit(self, plan: Plan) -> str:
        if plan.last and _is_due(plan.last):  # someone may just have made it last longer
            super().edit(plan)
        return "Expire"


def parse_expiry(text: str, release: Release) -> datetime | None:
    """Read `never`, or a duration from now."""
    if text == "never":
        return None
    if read_facts(release).loaded:
        raise UsageError(f"{release.name} comes in bundles, so its locks do not expire here")
    return datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=parse_seconds(text))


def delete_expired(data: Data, release: Release) -> None:
    """Delete the locks that have expired.

    A server that takes its moves from another deletes none, or their records would differ.
    """
    for move in filter(_is_due, _live_locks(release)):
        if not (data.settings.server.primary or read_facts(release).loaded):
            apply.run(data, release.name, _Expire(move.tag), MoveOptions(by="gitmeta"))


def list_locks(release: Release) -> list[shapes.LockInfo]:
    """List a release's locks, newest first."""
    moves = sorted(_live_locks(release), key=lambda move: move.time, reverse=True)
    return [_describe(move) for move in moves]


def _live_locks(release: Release) -> list[Move]:
    moves = (last_move(release, tag) for tag in filter(is_lock, tag_names(release)))
    return [move for move in moves if move and move.ids]


def _is_due(move: Move) -> bool:
    return bool(move.expires and move.expires <= datetime.now(UTC))


def _describe(move: Move) -> shapes.LockInfo:
    release, places = move.release, move.snapshots.items()
    rpms = {rpm for name, at in places for rpm in listed_packages(release.channel(name), at)}
    return shapes.LockInfo(
        **{key: getattr(move, key) for key in ("time", "by", "note", "expires")},
        name=move.tag,
        packages=len(rpms),
        bytes=sum(rpm.size for rpm in rpms),
        missing_packages=len(not_kept(release, rpms)),
    )
