"""Drafting the patched caches. libsolv may crash, so this never runs in dnf's own process."""

import contextlib
import gc
import os
import pickle
import sys
from typing import BinaryIO, Dict, Iterator, List

from gitmeta_client.solv import library
from gitmeta_client.solv.append import Appender
from gitmeta_client.solv.changes import Changes, compare
from gitmeta_client.solv.filelists import Filelists, Packages
from gitmeta_client.solv.job import Allowed, Job, Patched, Unpatchable
from gitmeta_client.solv.layout import STAMP_BYTES, read_range
from gitmeta_client.solv.library import Checksums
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
        self._done: List[str] = []
        self._skipped: Dict[str, str] = {}
        self._is_untidy = False

    def run(self, libsolv: str) -> Patched:
        checksums: Checksums = []
        if "filelists" in self._job.targets:  # first, while nothing else takes up memory
            with self._attempt("filelists"), library.Repo() as repo:
                repo.load(self._job.targets["primary"].cache)
                checksums = repo.checksums()
        if "updateinfo" in self._job.targets:
            self._patch_updateinfo()
        self._patch_packages(checksums)
        left = [type for type in self._job.targets if type not in self._done]
        skipped = {type: self._skipped.get(type, "primary was not patched") for type in left}
        return Patched(tuple(sorted(self._done)), skipped, libsolv, self._is_untidy)

    def _patch_updateinfo(self) -> None:
        type, target = "updateinfo", self._job.targets["updateinfo"]
        with self._attempt(type), self._draft(type) as draft:
            changes = self._changes(type)
            if changes.is_empty:
                size = os.fstat(target.cache).st_size - (0 if target.userdata else STAMP_BYTES)
                draft.writelines(read_range(target.cache, slice(0, size)))
                return
            with Appender(type, target, changes, draft) as appender:
                appender.add_records()
                appender.write()

    def _patch_packages(self, old: Checksums) -> None:
        """Primary is finished last, since it needs the new repomd.xml."""
        type = "primary"
        with self._attempt(type), self._draft(type) as draft:
            changes = self._changes(type)
            with Appender(type, self._job.targets[type], changes, draft) as appender:
                known = old + appender.add_records()
                if old:  # filelists has a cache, and could be given primary's checksums
                    self._patch_filelists(Packages(old, [known[each] for each in changes.order]))
                appender.write(self._inbox.repomd())

    def _patch_filelists(self, packages: Packages) -> None:
        type = "filelists"
        with self._attempt(type), self._draft(type) as draft, library.Repo() as repo:
            filelists = Filelists(self._job.targets[type].cache, repo)
            self._is_untidy = filelists.write(self._changes(type), packages, draft)

    @contextlib.contextmanager
    def _attempt(self, type: str) -> Iterator[None]:
        try:
            yield
        except (GitmetaError, OSError) as error:
            self._skipped[type] = str(error)

    @contextlib.contextmanager
    def _draft(self, type: str) -> Iterator[BinaryIO]:
        """Give the draft to write. It counts as done only once it is closed without an error."""
        with open(self._job.targets[type].draft, "r+b", closefd=False) as draft:
            yield draft
        self._done.append(type)

    def _changes(self, type: str) -> Changes:
        share = int(self._job.targets[type].xml_size * MOST_ADDED_SHARE)
        old = old_shards(self._job, type)
        with open_allowed(self._inbox.allowed(type)) as file:
            return compare(type, old, new_shards(file), max(share, ALWAYS_PATCHED_BYTES))


def patch(messages: BinaryIO) -> Patched:
    """Read a job and what follows it, and draft the caches."""
    job: Job = pickle.load(messages)
    libsolv = ""
    try:
        libsolv = library.version()
        # Another version may read the same XML differently, and old records would never catch up.
        if job.libsolv not in ("", libsolv):
            raise Unpatchable(f"libsolv has changed from {job.libsolv} to {libsolv}")
        return _Patcher(job, _Inbox(messages)).run(libsolv)
    except Unpatchable as error:
        return Patched((), dict.fromkeys(job.targets, str(error)), libsolv)


def main() -> None:
    """Take the messages from standard input, and write the outcome to standard output."""
    gc.disable()  # it would search many new objects for cycles
    pickle.dump(patch(sys.stdin.buffer), sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)  # dnf is waiting, and nothing needs tidying
