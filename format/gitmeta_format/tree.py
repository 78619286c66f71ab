"""What a snapshot's git tree and commit message hold, and how to read them without trusting them.

.gitmeta         "format 1"
repomd.xml       upstream's, verbatim; repomd.xml.asc likewise
.treeinfo        upstream's, verbatim, if it has one; RPM-GPG-KEY-* likewise
TYPE/.order      the encoding, then the names of the shards in file order
TYPE/SHARD
"""

import re
from typing import Callable, Dict, Iterable, List, NamedTuple, Optional, Tuple

from gitmeta_format.errors import BadData, NewerFormat
from gitmeta_format.limits import DEFAULT_LIMITS, Limits, check_size
from gitmeta_format.repomd import Record, parse_repomd

FORMAT_VERSION = 1
FORMAT_FILE = ".gitmeta"
FORMAT_TEXT = b"format %d\n" % FORMAT_VERSION
REPOMD_FILE = "repomd.xml"
SIGNATURE_FILE = "repomd.xml.asc"
ORDER_FILE = ".order"
TREEINFO_FILE = ".treeinfo"
KEY_NAME = re.compile(r"RPM-GPG-KEY[A-Za-z0-9._+-]{0,100}(?<!\.rpm)")

# The encodings: what the joined shards are, and so which checksum vouches for them.
OPEN = "open"  # the file decompressed: open-checksum
VERBATIM = "verbatim"  # the file as upstream serves it, compressed or not: checksum

VIEWS = ("core", "files", "full")  # each holds the one before it
_FIRST_VIEW = {"filelists": "files", "other": "full", "filelists-ext": "full"}

_FILE_MODE, _FOLDER_MODE = b"100644", b"40000"
_ENTRY = re.compile(rb"([0-7]+) ([^\0]+)\0(.{20})", re.DOTALL)
_TRAILER = re.compile(r"^([A-Z][A-Za-z0-9-]*): (\S+)$", re.MULTILINE)

# Returns the content of the git object with this id and kind (blob, tree or commit).
ReadObject = Callable[[str, str], bytes]


def view_for(types: Optional[Iterable[str]]) -> str:
    """The smallest view that holds these types; None means every type."""
    if types is None:
        return "full"
    return max((_FIRST_VIEW.get(name, "core") for name in types), key=VIEWS.index, default="core")


def in_view(entry: str, view: str) -> bool:
    return VIEWS.index(view_for([entry])) <= VIEWS.index(view)


def view_ref(channel: str, view: str) -> str:
    return f"refs/heads/{channel}" if view == "full" else f"refs/views/{view}/{channel}"


def tag_ref(channel: str, tag: str) -> str:
    return f"refs/tags/{channel}/{tag}"


def check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise NewerFormat(
            f"the data has format {version}, and this gitmeta reads up to {FORMAT_VERSION}: "
            "upgrade gitmeta"
        )


def can_open(record: Record) -> bool:
    """Whether the open-checksum vouches for the file at least as well as the checksum does."""
    opened = record.open_checksum
    return opened is not None and opened.strength >= record.checksum.strength


def open_size_bound(record: Record, limits: Limits) -> int:
    """Where to stop joining. dnf ignores stated sizes, so an inexact one must be no error."""
    if not record.open_size:
        return limits.open_bytes
    return min(limits.open_bytes, 2 * record.open_size + limits.repomd_bytes)


def render_order(encoding: str, names: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in [encoding, *names]).encode()


def trailers(message: str) -> Dict[str, str]:
    return dict(_TRAILER.findall(message.rstrip().rpartition("\n\n")[2]))


class StoredFile(NamedTuple):
    encoding: str
    shards: List[Tuple[str, str]]  # name and blob id, in file order


class Commit(NamedTuple):
    """A commit of any view."""

    id: str
    tree: str
    snapshot: str  # the id of the commit on the channel's branch that this one shows
    sequence: int  # that snapshot's place in its channel, from 1
    view: str


def read_commit(read: ReadObject, commit_id: str) -> Commit:
    text = read(commit_id, "commit").decode("utf-8", "replace")
    found = trailers(text)
    commit = f"{text[:45]} {found.get('Snapshot', commit_id)} {found.get('Sequence', 0)}"
    match = re.fullmatch(r"tree ([0-9a-f]{40}) ([0-9a-f]{40}) ([0-9]{1,9})", commit)
    view = found.get("View", "full")
    if not match or view not in VIEWS:
        raise BadData(f"commit {commit_id} is not a gitmeta snapshot")
    return Commit(commit_id, match.group(1), match.group(2), int(match.group(3)), view)


class SnapshotTree:
    """The files of one snapshot. Names in the tree are only ever looked up, never used as paths."""

    def __init__(self, read: ReadObject, tree_id: str, limits: Limits = DEFAULT_LIMITS) -> None:
        self.read = read
        self.limits = limits
        self._files, self._folders = self._entries(tree_id)
        stated = re.match(rb"format ([0-9]{1,9})\n", self._small_file(FORMAT_FILE) or b"")
        if not stated:
            raise BadData("the tree is not a gitmeta snapshot: it states no format")
        check_format(int(stated.group(1)))
        raw = self._small_file(REPOMD_FILE)
        if raw is None:
            raise BadData("the snapshot has no repomd.xml")
        self.repomd = parse_repomd(raw)
        self.signature = self._small_file(SIGNATURE_FILE)

    @property
    def types(self) -> List[str]:
        """The listed types that are present."""
        return [name for name in self.repomd.stored if name in self._folders]

    @property
    def installer_files(self) -> Dict[str, str]:
        """The blob ids of the files that lie beside repodata/, for an installer."""
        names = (n for n in self._files if n == TREEINFO_FILE or KEY_NAME.fullmatch(n))
        return {name: self._files[name] for name in names}

    def folder_id(self, type: str) -> Optional[str]:
        return self._folders.get(type)

    def file(self, type: str) -> StoredFile:
        if type not in self._folders:
            raise BadData(f"the snapshot lacks {type}, which its repomd.xml lists")
        blobs, _ = self._entries(self._folders[type])
        if ORDER_FILE not in blobs:
            raise BadData(f"{type} in the snapshot has no list of its shards")
        encoding, *names = self.read(blobs[ORDER_FILE], "blob").decode("latin-1").split() or [""]
        if encoding not in (OPEN, VERBATIM):
            raise BadData(f"{type} in the snapshot has the unknown encoding {encoding[:40]!r}")
        try:
            return StoredFile(encoding, [(name, blobs.pop(name)) for name in names])
        except KeyError as error:
            raise BadData(f"{type} in the snapshot lacks or repeats the shard {error}") from None

    def _small_file(self, name: str) -> Optional[bytes]:
        if name not in self._files:
            return None
        data = self.read(self._files[name], "blob")
        check_size(len(data), self.limits.repomd_bytes, name)
        return data

    def _entries(self, tree_id: str) -> Tuple[Dict[str, str], Dict[str, str]]:
        by_mode: Dict[bytes, Dict[str, str]] = {_FILE_MODE: {}, _FOLDER_MODE: {}}
        data, at = self.read(tree_id, "tree"), 0
        while at < len(data):
            entry = _ENTRY.match(data, at)
            if not entry or entry.group(1) not in by_mode:
                raise BadData("the snapshot holds something other than plain files and folders")
            by_mode[entry.group(1)][entry.group(2).decode("latin-1")] = entry.group(3).hex()
            at = entry.end()
        return by_mode[_FILE_MODE], by_mode[_FOLDER_MODE]
