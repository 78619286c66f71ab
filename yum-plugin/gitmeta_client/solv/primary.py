"""Patching primary: libsolv loads the cache, parses the added packages, and writes it all again.

libsolv sorts each list of dependencies, and the solver goes by that order. First come those that
the repository uses most. Among versioned and rich ones that it uses equally often, it is the one
that libsolv met first. So libsolv must meet them as it would in the new XML. For that, the cache's
note lists each package's as the XML has them.
"""

import itertools
import marshal
import re
from typing import BinaryIO, Dict, Iterable, List, Tuple

from gitmeta_client.solv.changes import Changes
from gitmeta_client.solv.layout import read_cache
from gitmeta_client.solv.library import SolvRepo
from gitmeta_client.solv.records import cut, read_note

_ENTRY = re.compile(rb"""<rpm:entry\s(?!name="[^"(][^"]*"(?: pre="1")?/>)[^>]*>""")
_NEVRA = re.compile(rb"<name>([^<]*)</name>\s*<arch>(?!(?:no)?src<)[^<]*</arch>\s*<version([^>]*>)")
_OWN_ENTRY = b'<rpm:entry name="%s" flags="EQ"%s'  # libsolv adds that a package provides itself
_ALL_IN_ONE = b"<metadata><package><rpm:provides>%s</rpm:provides></package></metadata>"


class Primary:
    """Patches one cache of primary into a draft. `repo` must be empty."""

    def __init__(self, cache: int, repo: SolvRepo) -> None:
        layout, _ = read_cache(cache)
        self._cache, self._repo, self._noted = cache, repo, read_note(cache, layout)
        self._userdata, self._count = layout.userdata, layout.record_count

    def load(self, changes: Changes, new_records: Iterable[bytes]) -> None:
        """Load the old and the added packages. `new_records` are read only if there is no note."""
        changes.check_count(self._count)
        repo, self._order = self._repo, changes.order
        repo.parse("primary", self._dependencies(changes, new_records), 1)
        repo.empty()
        repo.load(self._cache)
        repo.drop_file_provides()  # dnf would not look for those paths in new packages
        repo.parse("primary", changes.added_xml(), len(changes.added))

    def _dependencies(self, changes: Changes, new_records: Iterable[bytes]) -> bytes:
        """Make the new note, and return a package that has each dependency in the XML's order."""
        known, self._noted = self._noted and self._noted + _entries(changes.added), None
        entries = [known[each] for each in changes.order] if known else _entries(new_records)
        self._note = marshal.dumps(entries)
        return _ALL_IN_ONE % b"".join(dict.fromkeys(itertools.chain.from_iterable(entries)))

    def write(self, repomd: bytes, draft: BinaryIO) -> None:
        """Write the cache, with what the new repomd.xml says in the repository's own record."""
        repo, solvables, kept = self._repo, self._repo.solvables(), sorted(self._order)
        repo.replace_repomd(repomd)
        repo.remove(solvables[number] for number in set(range(len(solvables))).difference(kept))
        written = cut(repo, [solvables[number] for number in kept], draft)
        places = {number: place for place, number in enumerate(kept)}
        written = written._replace(layout=written.layout._replace(userdata=self._userdata))
        written.write([places[number] for number in self._order], self._note, draft)


def _entries(records: Iterable[bytes]) -> List[Tuple[bytes, ...]]:
    """List each record's dependencies, less those that are plainly just a name."""
    shared: Dict[bytes, bytes] = {}  # so that equal ones are one object, in memory and in the note
    listed = []
    for record in records:
        own = _NEVRA.search(record)
        found = _ENTRY.findall(record) + ([_OWN_ENTRY % own.groups()] if own else [])
        listed.append(tuple(map(shared.setdefault, found, found)))
    return listed
