"""One change to a tag, from the state that it finds to the move that records and serves it."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from gitmeta_format.errors import DownloadError, NotFound, UsageError
from gitmeta_format.names import check_tag, is_lock
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet.curation import Curation
from gitmeta_mirror.fleet.rewrite import write_curated
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.repos.kept_packages import keeps_packages, name_some, secure
from gitmeta_mirror.repos.package_files import no_pruning
from gitmeta_mirror.static.tagfiles import serve_tag
from gitmeta_mirror.store.release import Channel, Release, Snapshot
from gitmeta_mirror.store.release_tags import TagState, record_release_move, release_moves
from gitmeta_mirror.store.tags import record_move, tag_lock, tag_state


@dataclass(frozen=True)
class How:
    """The options that all changes to a tag share."""

    by: str = ""  # the local user, or the name of an admin token
    note: str = ""
    dry_run: bool = False
    allow_broken: bool = False  # whether new broken dependencies are only a warning
    require_packages: bool = False  # whether an RPM that cannot be kept stops the move
    progress: Progress = no_progress


@dataclass(frozen=True)
class Effect:
    """What a change did, or in a dry run would do."""

    before: Mapping[str, Snapshot]  # by channel name
    after: Mapping[str, Snapshot]  # in a dry run, before holds and picks are applied
    changed: bool
    lines: list[str]  # what holds and picks added and removed, and why
    missing: list[str]  # the RPMs that could not be kept, and why
    warnings: list[str]


class TagChange:
    """Edit `after`, `holds` and `picks`, then call `finish`. The caller holds the tag's lock."""

    def __init__(
        self, data: Data, release: Release, tag: str, how: How, channel: str | None = None
    ) -> None:
        self.release = release
        self.tag = tag
        self._data = data
        self._how = how
        self._is_release_wide = bool(release_moves(release, tag, 1))
        self._only = channel
        self._state = tag_state(release, tag, channel)
        self.before = {
            n: release.channel(n).snapshot(id) for n, id in self._state.snapshots.items()
        }
        self.after = dict(self.before)
        self.holds = self._state.holds
        self.picks = self._state.picks
        self.lines: list[str] = []
        self.warnings: list[str] = []
        self._curation: Curation | None = None

    def curate(self, curation: Curation, problems: Iterable[str], advice: str) -> None:
        """Have `finish` apply the curation to `after`. Raises if it breaks dependencies."""
        listed = sorted(set(problems))
        if listed and not self._how.allow_broken:
            raise UsageError(
                f"{self.tag} would have new broken dependencies: {name_some(listed, 10, '; ')}. "
                f"Either {advice}; --allow-broken goes ahead all the same"
            )
        self.warnings += [f"broken: {problem}" for problem in listed]
        self.lines += curation.lines()
        if curation.changed_channels():
            self._curation = curation
            if not self._data.settings.server.signing_key:
                self.warnings.append(
                    "the server has no signing_key, so pinned clients need gitmeta_trust=1"
                )

    def finish(self, summary: str) -> Effect:
        """Secure the RPMs, record the move, and serve it."""
        if self._how.dry_run:
            changed = bool(self._curation) or self._new_state() != self._state
            return Effect(self.before, self.after, changed, self.lines, [], self.warnings)
        self._write_curated()
        changed = self._new_state() != self._state
        with no_pruning(self.release):
            missing = self._secure()
            if missing and self._how.require_packages:
                lacking = name_some(missing, 10, "; ")
                raise DownloadError(f"nothing is changed, for lack of {lacking}")
            channels = self._record(summary, changed)
        serve_tag(self._data, channels, self.tag)
        return Effect(self.before, self.after, changed, self.lines, missing, self.warnings)

    def _record(self, summary: str, changed: bool) -> list[Channel]:
        """Record the move, and return the channels that it concerns."""
        by, note = self._how.by, self._how.note
        if self._only and not self._is_release_wide:
            channel = self.release.channel(self._only)
            record_move(channel, self.tag, self.after.get(self._only), note, by)
            return [channel]
        if changed or not self._is_release_wide:
            record_release_move(self.release, self.tag, self._new_state(), summary, by, note)
        return self.release.readable_channels()

    def _new_state(self) -> TagState:
        ids = {name: snapshot.id for name, snapshot in sorted(self.after.items())}
        return TagState(snapshots=ids, holds=self.holds, picks=self.picks)

    def _write_curated(self) -> None:
        if not self._curation:
            return
        what = [f"{self.tag} holds {', '.join(self.holds)}"] if self.holds else []
        what += [f"{self.tag} picks {', '.join(p.name for p in self.picks)}"] if self.picks else []
        summary = printable("; ".join(what))[:200]
        for name in sorted(self._curation.changed_channels()):
            channel, base = self.release.channel(name), self.after[name]
            self.after[name] = write_curated(
                self._data, channel, base, self._curation, summary, self.before.get(name)
            )

    def _secure(self) -> list[str]:
        missing = []
        for name, snapshot in self.after.items():
            channel = self.release.channel(name)
            concerned = self._only in (None, name) or snapshot != self.before.get(name)
            if concerned and (is_lock(self.tag) or keeps_packages(self._data, channel)):
                missing += secure(self._data, channel, snapshot, self._how.progress).failures
        return missing


@contextlib.contextmanager
def changing(
    data: Data, release: Release, tag: str, how: How, channel: str | None = None, new: bool = False
) -> Iterator[TagChange]:
    """Start a change to a tag on all channels or on one. The tag must exist, unless `new`."""
    if data.settings.server.primary and not how.dry_run:
        raise UsageError("this server is a replica; move the tag on its primary")
    with tag_lock(release, check_tag(tag)):
        change = TagChange(data, release, tag, how, channel)
        if not (new or (channel in change.before if channel else change.before)):
            raise NotFound(f"{release.name}{f'/{channel}' if channel else ''} has no tag {tag}")
        yield change
