"""The process that drafts the patched caches. If libsolv crashes, only this process ends."""

import contextlib
import pickle
import sys
from typing import BinaryIO, Dict, Iterator, List, Optional

from gitmeta_client.solv import library, splice
from gitmeta_client.solv.changes import Changes, compare
from gitmeta_client.solv.filelists import Packages, write_filelists
from gitmeta_client.solv.job import Allowed, Job, Patched, Unpatchable
from gitmeta_client.solv.layout import header_of, stamp
from gitmeta_client.solv.sources import new_shards, old_shards, open_allowed
from gitmeta_format.errors import GitmetaError
from gitmeta_format.limits import MIB

# The added records are held in memory. Past this much of the old XML, dnf's own parse is as good.
MOST_ADDED_SHARE = 0.25
ALWAYS_PATCHED_BYTES = 8 * MIB


class _Inbox:
    """What the pull says after the job, as it gets that far."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._allowed: Dict[str, Allowed] = {}
        self._repomd = b""

    def allowed(self, type: str) -> Allowed:
        """Wait until a type's new XML is verified."""
        while type not in self._allowed:
            if self._repomd:
                raise Unpatchable("this pull did not write it")
            self._receive()
        return self._allowed[type]

    def repomd(self) -> bytes:
        """Wait until the new repomd.xml is in place."""
        while not self._repomd:
            self._receive()
        return self._repomd

    def _receive(self) -> None:
        message = pickle.load(self._stream)
        if isinstance(message, Allowed):
            self._allowed[message.type] = message
        else:
            self._repomd = message


class _Patcher:
    """Works in the order in which the pull verifies the types."""

    def __init__(self, job: Job, inbox: _Inbox) -> None:
        self._job = job
        self._inbox = inbox
        self._drafts = {type: open(each.draft, "r+b") for type, each in job.targets.items()}  # noqa: SIM115
        self._skipped: Dict[str, str] = {}
        self._is_untidy = False

    def run(self, libsolv: str) -> Patched:
        if "updateinfo" in self._drafts:
            with self._attempt("updateinfo"), library.Repo() as repo:
                self._write(repo, "updateinfo", self._load(repo, "updateinfo"))
        with self._attempt("primary"), library.Repo() as repo:
            changes = self._load(repo, "primary")
            if "filelists" in self._drafts:
                with self._attempt("filelists"):
                    self._patch_filelists(changes, splice.checksums(repo, changes))
            splice.renew_repository(repo, changes, self._inbox.repomd())
            self._write(repo, "primary", changes)
        if "primary" in self._skipped and "filelists" in self._drafts:
            self._skipped.setdefault("filelists", "it depends on primary")
        done = sorted(set(self._drafts) - set(self._skipped))
        for type in done:
            with self._drafts[type] as draft:
                stamp(draft, self._userdata(type), self._inbox.repomd())
        return Patched(tuple(done), self._skipped, libsolv, self._is_untidy)

    @contextlib.contextmanager
    def _attempt(self, type: str) -> Iterator[None]:
        try:
            yield
        except (GitmetaError, OSError) as error:
            self._skipped[type] = str(error)

    def _userdata(self, type: str) -> bytes:
        return header_of(self._job.targets[type].cache, self._job.old_repomd).userdata

    def _changes(self, type: str) -> Changes:
        share = int(self._job.targets[type].xml_size * MOST_ADDED_SHARE)
        old = old_shards(self._job, type)
        with open_allowed(self._inbox.allowed(type)) as file:
            return compare(type, old, new_shards(file), max(share, ALWAYS_PATCHED_BYTES))

    def _load(self, repo: library.Repo, type: str) -> Changes:
        changes = self._changes(type)
        splice.add_records(repo, type, self._job.targets[type].cache, changes)
        return changes

    def _write(self, repo: library.Repo, type: str, changes: Changes) -> None:
        splice.write_in_order(repo, changes, self._userdata(type), self._drafts[type])

    def _patch_filelists(self, primary: Changes, checksums: List[Optional[bytes]]) -> None:
        packages = Packages(checksums[: primary.old_count], [checksums[n] for n in primary.order])
        cache, draft = self._job.targets["filelists"].cache, self._drafts["filelists"]
        self._is_untidy = write_filelists(cache, self._changes("filelists"), packages, draft)


def main() -> None:
    """Read a job and its messages from standard input, and write the outcome to standard output."""
    job: Job = pickle.load(sys.stdin.buffer)
    inbox, libsolv = _Inbox(sys.stdin.buffer), ""
    try:
        libsolv = library.version()
        # Another version may read the same XML differently, and old records would never catch up.
        if job.libsolv not in ("", libsolv):
            raise Unpatchable(f"libsolv has changed from {job.libsolv} to {libsolv}")
        patched = _Patcher(job, inbox).run(libsolv)
    except Unpatchable as error:
        patched = Patched((), dict.fromkeys(job.targets, str(error)), libsolv)
    pickle.dump(patched, sys.stdout.buffer)
    sys.stdout.flush()
