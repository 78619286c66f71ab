"""The plan of a move: the state that an operation gives a tag. Making one changes no ref or file.

A dry run, a page's preview and the move itself all get their result from `apply.make_plan`.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import check_tag
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet.curation import Curation
from gitmeta_mirror.fleet.rewrite import write_curated
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.repos.kept_packages import name_some
from gitmeta_mirror.solver.beneath import releases_beneath
from gitmeta_mirror.solver.catalogue import Catalogue
from gitmeta_mirror.store.blocks import read_blocks
from gitmeta_mirror.store.moves import TagState
from gitmeta_mirror.store.release import Release, Snapshot
from gitmeta_mirror.store.taglog import lost_record
from gitmeta_mirror.store.tags import last_move, served_tags


@dataclass(frozen=True)
class MoveOptions:
    """The options that all operations share."""

    by: str = ""  # the local user, or the name of an admin token
    note: str = ""
    dry_run: bool = False
    allow_broken: bool = False  # whether new broken dependencies are only a warning
    require_packages: bool = False  # whether an RPM that cannot be kept stops the move
    progress: Progress = no_progress
    strict: bool = False  # whether what the check doubts stops the move; see `Plan.doubt`


@dataclass(frozen=True)
class Operation:
    """Something that is done to a tag, on all its channels or on one."""

    tag: str
    channel: str = field(default="", kw_only=True)
    # New names of channels, for the record. A retired channel has the new name "".
    renamed: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    def edit(self, plan: "Plan") -> str:
        """Change the plan's `after`, `holds` and `picks`. Returns a summary for the record."""
        raise NotImplementedError


class Plan:
    def __init__(
        self, data: Data, release: Release, operation: Operation, options: MoveOptions
    ) -> None:
        self.data, self.release, self.options = data, release, options
        self.tag = check_tag(operation.tag)
        self.channel = operation.channel and release.current_name(operation.channel)
        self.renamed = operation.renamed
        if last := last_move(release, self.tag):
            ids = {name: id for name, id in last.ids.items() if self.renamed.get(name) != ""}
            last = dataclasses.replace(last, ids=ids)
        elif any(self.tag in served_tags(channel) for channel in release.channels()):
            raise lost_record(release, self.tag)
        self.last = last
        self.before: Mapping[str, Snapshot] = last.snapshots if last else {}
        self.after = dict(self.before)
        self.holds, self.picks = (last.holds, last.picks) if last else ((), ())
        self.expires = last.expires if last else None
        self._state_before = self.state
        self.uncurated: Mapping[str, Snapshot] = {}  # where a move would go without holds and picks
        self.held: set[str] = set()  # the names of the packages that holds keep as they are
        self.blocks = read_blocks(release)
        self.blocked_by: dict[str, None] = {}  # the globs that have changed `after`, in order
        self.kept_out: set[str] = set()  # the names of the packages that leave because of those
        self.is_by_block = False  # whether a block makes this move, and would make it again
        self.summary = ""
        self.lines: list[str] = []
        self.warnings: list[str] = []

    @property
    def state(self) -> TagState:
        ids = {name: snapshot.id for name, snapshot in sorted(self.after.items())}
        return TagState(snapshots=ids, holds=self.holds, picks=self.picks, expires=self.expires)

    @property
    def changed(self) -> bool:
        return self.state != self._state_before

    @property
    def moved(self) -> list[str]:
        """The channels whose snapshot changes, comes or goes."""
        names = sorted({*self.before, *self.after})
        return [name for name in names if self.before.get(name) != self.after.get(name)]

    def require_tag(self) -> None:
        if not (self.channel in self.before if self.channel else self.before):
            where = "/".join(filter(None, [self.release.name, self.channel]))
            raise NotFound(f"{where} has no tag {self.tag}")

    def catalogue(self, base: Mapping[str, Snapshot], donor: Mapping[str, Snapshot]) -> Catalogue:
        """Two states of this release, on top of the releases that it builds on."""
        beneath = releases_beneath(self.data, self.release.name, self.tag)
        return Catalogue(self.data, self.release, base, donor, beneath)

    def doubt(self, doubts: Sequence[str]) -> None:
        """Warn of what may fail on machines, or refuse it if the move or the tag is strict."""
        table = self.data.settings.release(self.release.name)
        is_strict = self.options.strict or self.tag in table.strict_tags
        if doubts and is_strict and not self.options.allow_broken:
            raise UsageError(
                f"{self.tag} stays as it is, since the check is strict: "
                f"{name_some(doubts, 10, '; ')}. --allow-broken goes ahead all the same"
            )
        self.warnings += [doubt for doubt in doubts if doubt not in self.warnings]

    def curate(
        self, curation: Curation, picks: Iterable[str], problems: Iterable[str], advice: str
    ) -> None:
        """Apply a curation to `after`. Raises if it breaks dependencies."""
        listed = sorted(set(problems))
        if listed and not self.options.allow_broken:
            raise UsageError(
                f"{self.tag} would have new broken dependencies: {name_some(listed, 10, '; ')}. "
                f"Either {advice}; --allow-broken goes ahead all the same"
            )
        self.warnings += [f"broken: {problem}" for problem in listed]
        self.lines = _net(self.lines, list(curation.lines()))
        parts = {"picks": dict.fromkeys(picks), "holds": self.holds, "blocks": self.blocked_by}
        summary = "; ".join(f"{self.tag} {verb} {', '.join(n)}" for verb, n in parts.items() if n)
        for name in sorted(curation.changed_channels()):
            channel, base = self.release.channel(name), self.after[name]
            self.after[name] = write_curated(
                self.data, channel, base, curation, printable(summary)[:200], self.before.get(name)
            )
        if curation.changed_channels() and not self.data.settings.server.signing_key:
            self.warnings.append(
                "the server has no signing_key, so a pin by the plugin needs gitmeta_trust=1"
            )


def _net(earlier: list[str], later: list[str]) -> list[str]:
    """Join the lines of two curations, without what one adds and the other removes."""

    def subject(line: str) -> str:
        return line.partition(" (")[0].replace(": + ", ": - ", 1)

    both = set(map(subject, earlier)) & set(map(subject, later))
    return [line for line in (*earlier, *later) if subject(line) not in both or " (" not in line]
