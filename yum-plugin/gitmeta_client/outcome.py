"""How a pull has ended."""

import time
from typing import NamedTuple, Optional

from gitmeta_client.source import Source
from gitmeta_format.errors import GitmetaError
from gitmeta_format.static import Pointer
from gitmeta_format.text import human_age, human_bytes
from gitmeta_format.tree import Commit, SnapshotTree


class LeftToDnf(GitmetaError):
    """Nothing went wrong, but an ordinary download is the best way to get this metadata."""


class NotMirrored(LeftToDnf):
    """No source was given for the repository, and none was found."""


class KeptOutdated(GitmetaError):
    """The pull failed, and `on_miss` says to go on with what the folder holds."""


class Result(NamedTuple):
    changed: bool
    snapshot: str  # empty if the folder holds dnf's own download
    fetched_bytes: int  # to and from sources; dnf would have asked upstream the same things
    full_bytes: int  # the full download, as repomd.xml states it
    server_checked: int  # when the server last heard from upstream; 0 if it did not say


class Outcome(NamedTuple):
    """The end of a pull.

    With no field set, what the folder holds is current, and no source had to be asked.
    """

    problem: Optional[Exception] = None  # why the folder is not known to be current
    source: Optional[Source] = None
    pointer: Optional[Pointer] = None  # what that source said
    commit: Optional[Commit] = None  # set, like `tree`, if a new snapshot was taken
    tree: Optional[SnapshotTree] = None
    is_untidy: bool = False  # the filelists cache holds enough garbage for an idle run to rebuild
    result: Result = Result(False, "", 0, 0, 0)


def describe(result: Result) -> str:
    fetched = f"fetched {human_bytes(result.fetched_bytes)}"
    full = f" (full download: {human_bytes(result.full_bytes)})" if result.full_bytes else ""
    return f"{fetched}{full}" if result.changed else f"up to date, {fetched}{full}"


def staleness(server_checked: int, max_age: float) -> str:
    """Return a warning if a trusted server has long not heard from upstream, else nothing."""
    age = time.time() - server_checked
    if not server_checked or age <= max_age:
        return ""
    return f"the server last checked upstream {human_age(age)} ago; updates may be missing"
