"""The life of an advisory in upstream's history: its arrival, its revisions and its withdrawal."""

from dataclasses import dataclass, field

from gitmeta_mirror.history.index import Index
from gitmeta_mirror.history.schema import ADVISORIES, NEVER, as_advisory
from gitmeta_mirror.rpm.advisories import Advisory, pair_advisories


@dataclass
class Life:
    """One advisory through time. Several may share an id."""

    revisions: list[tuple[int, Advisory]] = field(default_factory=list)  # with sequence numbers
    withdrawn: int | None = None  # the sequence number of the first snapshot without it

    @property
    def current(self) -> Advisory:
        return self.revisions[-1][1]

    def arrival(self, name: str) -> tuple[int, Advisory] | None:
        """The first revision that has this id or names this CVE."""
        for at, advisory in self.revisions:
            if name.upper() in (advisory.id.upper(), *advisory.cves):
                return at, advisory
        return None


def lives_mentioning(index: Index, name: str) -> list[Life]:
    """The advisories whose id is that of one that ever had this id or CVE, in either case."""
    ids = index.db.execute("SELECT advisory FROM mentions WHERE name = ? ORDER BY 1", (name,))
    return [life for (id,) in ids.fetchall() for life in lives(index, id)]


def lives(index: Index, id: str, up_to: int = NEVER - 1) -> list[Life]:
    """The advisories that had this id up to a snapshot, in the order of their arrival."""
    sql = f"SELECT {', '.join(ADVISORIES.columns)}, first, until FROM advisories WHERE id = ?"
    runs = [(as_advisory(row[:-2]), range(*row[-2:])) for row in index.db.execute(sql, (id,))]
    found: list[Life] = []
    listed: dict[str, Life] = {}  # by digest
    withdrawn: list[Life] = []
    for at in sorted({at for _, run in runs for at in (run.start, run.stop) if at <= up_to}):
        now = [advisory for advisory, run in runs if at in run]
        for change in pair_advisories([life.current for life in listed.values()], now):
            if change.old:
                life = listed.pop(change.old.digest)
            elif returning := [x for x in withdrawn if x.current.issued == change.advisory.issued]:
                withdrawn.remove(life := returning[-1])
            else:
                found.append(life := Life())
            if change.new:
                listed[change.new.digest], life.withdrawn = life, None
                if not life.revisions or life.current != change.new:
                    life.revisions.append((at, change.new))
            else:
                life.withdrawn = at
                withdrawn.append(life)
    return found
