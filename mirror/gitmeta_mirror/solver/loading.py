"""Reading a snapshot's packages, and keeping what was learned for the next time.

A tag's next move then parses only the channels that change, and a second slice parses nothing.
"""

import contextlib
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from typing import IO, Any, BinaryIO, NamedTuple, TypeVar

import solv

from gitmeta_format import shards
from gitmeta_format.checksum import sha256
from gitmeta_format.errors import BadData
from gitmeta_format.limits import MIB
from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.data import Data
from gitmeta_mirror.rpm.pieces import (
    as_xml,
    bare_record,
    package_names,
    read_pieces,
    record_key,
    record_name,
)
from gitmeta_mirror.rpm.records import changed_records
from gitmeta_mirror.smart.streamcache import StreamCache
from gitmeta_mirror.store.release import Release, Sandbox

_Table = TypeVar("_Table")

_PRIMARY_START = b'<metadata xmlns:rpm="http://linux.duke.edu/metadata/rpm">'
# libsolv lets no other thread run, so a larger primary is parsed by this program.
_QUICK_BYTES = 24 * MIB
_PARSER = """
import solv, sys
pool = solv.Pool()
repo, output = pool.add_repo(""), solv.xfopen_fd(None, 1, "w")
done = repo.add_rpmmd(solv.xfopen_fd(None, 0), None) and repo.write(output) and output.flush()
sys.exit(0 if done else pool.errstr)
"""


class Owner(NamedTuple):
    """A package that has a file."""

    pkgid: str
    name: str
    path: str


def parsed_cache(data: Data, release: Release) -> StreamCache:
    return StreamCache(release.folder / "cache" / "parsed", data.settings.server.cache_bytes)


class Loader:
    """Loads snapshots into libsolv through the release's cache. A sandbox adds nothing to that."""

    def __init__(self, data: Data, release: Release) -> None:
        self._cache = parsed_cache(data, release)
        self._may_write = not isinstance(release, Sandbox)

    def load_primary(self, repo: Any, tree: SnapshotTree) -> None:
        """Fill an empty libsolv repository."""
        key = f"primary-{tree.folder_id('primary')}"
        with contextlib.suppress(OSError), self._cache.read(key) as file, _for_solv(file) as stream:
            if repo.add_solv(stream):
                return
            repo.empty(True)

        names = {}

        def chunks() -> Iterator[bytes]:
            for piece in read_pieces(tree, "primary"):
                names[piece.name] = package_names("primary", piece.data)
                yield piece.data

        with tempfile.TemporaryFile() as parsed:
            is_quick = (tree.repomd.records["primary"].open_size or 0) < _QUICK_BYTES
            (_parse_here if is_quick else _parse_aside)(repo, chunks(), parsed)
            parsed.seek(0)
            self._keep(key, lambda file: shutil.copyfileobj(parsed, file))
        self.table(f"names-{tree.folder_id('primary')}", lambda: names)

    def records_naming(self, tree: SnapshotTree, type: str, names: Set[str]) -> Iterator[bytes]:
        """The records about these packages, in upstream's order. Only their shards are read."""

        def by_shard() -> dict[str, list[str]]:
            return {each.name: package_names(type, each.data) for each in read_pieces(tree, type)}

        if names and tree.folder_id(type):
            listed = self.table(f"names-{tree.folder_id(type)}", by_shard)
            wanted = {shard for shard, inside in listed.items() if not names.isdisjoint(inside)}
            for piece in read_pieces(tree, type, only=wanted):
                for record in shards.records(type, piece.data):
                    if not names.isdisjoint(package_names(type, record)):
                        yield bare_record(type, record)

    def table(self, key: str, make: Callable[[], _Table]) -> _Table:
        """What `make` gives, which must be fit for JSON and depend on the key alone."""
        with contextlib.suppress(OSError, ValueError), self._cache.read(key) as file:
            kept: _Table = json.load(file)
            return kept
        made = make()
        self._keep(key, lambda file: file.write(json.dumps(made).encode()))
        return made

    def owners(
        self, tree: SnapshotTree, other: SnapshotTree | None, paths: Collection[str]
    ) -> set[Owner]:
        """The packages in the filelists of a snapshot, or of two, that have one of the paths.

        Where the answer for the `other` is kept, only the records that differ are searched.
        """
        wanted = sha256(repr(sorted(paths)).encode())
        changed = list(_changed_owners(tree, other, paths)) if other else []

        def key(of: SnapshotTree) -> str:
            return f"owners-{of.folder_id('filelists')}-{wanted}"

        def search() -> list[Owner]:
            with (
                contextlib.suppress(OSError, ValueError),
                self._cache.read(key(other or tree)) as f,
            ):
                theirs = {Owner(*each) for each in json.load(f)} - {o for new, o in changed if new}
                return sorted(theirs | {owner for is_others, owner in changed if not is_others})
            return sorted(_find_files((p.data for p in read_pieces(tree, "filelists")), paths))

        return {Owner(*each) for each in self.table(key(tree), search)} | {o for _, o in changed}

    def _keep(self, key: str, write: Callable[[BinaryIO], object]) -> None:
        if self._may_write:
            self._cache.keep(key, write)


def parse_records(repo: Any, records: Iterable[bytes]) -> None:
    """Fill a libsolv repository with some records of primary."""
    parse_primary(repo, [_PRIMARY_START, *records, b"</metadata>"])


def parse_primary(repo: Any, chunks: Iterable[bytes]) -> None:
    with tempfile.TemporaryFile() as file:
        file.writelines(chunks)
        file.seek(0)
        with _for_solv(file) as stream:
            if not repo.add_rpmmd(stream, None):
                raise BadData(f"libsolv cannot read primary of {repo.name}: {repo.pool.errstr}")


def _parse_here(repo: Any, chunks: Iterable[bytes], parsed: IO[bytes]) -> None:
    """Fill the repository, and write it to a file as well. A damaged file is never loaded."""
    parse_primary(repo, chunks)
    with _for_solv(parsed, "w") as stream:
        repo.write(stream)


def _parse_aside(repo: Any, chunks: Iterable[bytes], parsed: IO[bytes]) -> None:
    """Do as `_parse_here`, in another process."""
    command, pipe = [sys.executable, "-P", "-c", _PARSER], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=parsed, stderr=pipe, pipesize=MIB) as parser:
        assert parser.stdin
        with contextlib.suppress(BrokenPipeError):
            parser.stdin.writelines(chunks)
        cause = parser.communicate()[1].decode(errors="replace").strip()
    parsed.seek(0)
    with _for_solv(parsed) as stream:
        if parser.returncode or not repo.add_solv(stream):
            raise BadData(f"libsolv cannot read primary of {repo.name}: {cause}")


def _changed_owners(
    tree: SnapshotTree, other: SnapshotTree, paths: Collection[str]
) -> Iterator[tuple[bool, Owner]]:
    """The owners among the records that differ, each with whether it is the other's."""
    changed = changed_records(tree, other, "filelists")
    for is_others, side in itertools.groupby(changed, lambda pair: pair[0]):
        yield from ((is_others, o) for o in _find_files((record for _, record in side), paths))


def _find_files(filelists: Iterable[bytes], paths: Collection[str]) -> Iterator[Owner]:
    """Each package in these whole records that has one of the paths."""
    by_text = {as_xml(path) + b"</file": path for path in paths}
    texts = set(by_text)
    for data in filelists:
        for text in texts.intersection(data.split(b">")):  # far quicker than one pattern
            at = 0
            while (at := data.find(b">%s>" % text, at + 1)) > 0:
                start = data[data.rfind(b"<package", 0, at) : at]
                pkgid, name = record_key("filelists", start), record_name("filelists", start)
                yield Owner(pkgid, name, by_text[text])


def _for_solv(file: IO[bytes], mode: str = "r") -> Any:
    return contextlib.closing(solv.xfopen_fd(None, file.fileno(), mode))
