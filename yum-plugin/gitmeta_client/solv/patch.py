"""Bringing a repository's solv caches up to date while a pull writes its XML."""

import contextlib
import os
import pickle
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Dict, Optional, Union

import gitmeta_client
import gitmeta_format
from gitmeta_client.cache.objects import LooseObjects
from gitmeta_client.request import SolvFiles
from gitmeta_client.solv import state
from gitmeta_client.solv.job import Allowed, Job, Patched, Target, Unpatchable
from gitmeta_client.solv.stamp import check_stamp, stamp
from gitmeta_format import files
from gitmeta_format.errors import GitmetaError
from gitmeta_format.repodata import VerifiedFile
from gitmeta_format.repomd import Record, parse_repomd
from gitmeta_format.tree import REPOMD_FILE

WORKER_SECONDS = 300  # the longest wait for it

# The worker gets the two packages from where this process has them, and nothing from the
# environment or the working directory.
_START_WORKER = """
import sys
sys.path += sys.argv[1:]
from gitmeta_client.solv.worker import main
main()
"""


class SolvPatch:
    """Patches the caches that belong to the repomd.xml now in `folder`.

    Enter it before that file is replaced. Call `allow` for each new file once it is verified, and
    `commit` once the new repomd.xml is in place. Nothing here raises an error: a cache that is not
    patched no longer matches repomd.xml, so dnf rebuilds it.

    `old_tree` is needed only where gitmeta did not write the old XML, as after dnf's own download.
    With `in_process`, a thread does the work, and a crash in libsolv ends the caller.
    """

    def __init__(
        self,
        solv: Optional[SolvFiles],
        folder: Path,
        objects: LooseObjects,
        old_tree: Optional[str],
        in_process: bool = False,
    ) -> None:
        self._in_process = in_process
        self._solv = solv
        self._folder = folder
        self._store = objects.git_dir
        self._old_tree = old_tree
        self._targets: Dict[str, Target] = {}
        self._skipped: Dict[str, str] = {}
        self._worker: Union[_Worker, _InProcess, None] = None
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "SolvPatch":
        if self._solv and self._solv.primary.exists():
            try:
                self._start(self._solv)
            except (GitmetaError, OSError) as error:
                self._skipped = {"primary": str(error)}
        return self

    def __exit__(self, *_error: object) -> None:
        self._cleanup.close()

    def allow(self, file: VerifiedFile) -> None:
        """Let the worker read a type's new XML."""
        if self._worker and file.type in self._targets:
            self._worker.send(Allowed(*file))

    def commit(self, repomd: bytes) -> Patched:
        """Wait for the drafts and put them in place, each with one rename."""
        patched = Patched((), {})
        try:
            if self._worker:
                self._worker.send(repomd)
                patched = self._worker.result()
            for type in patched.types:
                _install(self._targets[type], repomd)
        except (Unpatchable, OSError) as error:
            patched = Patched((), dict.fromkeys(self._targets, str(error)))
        patched = patched._replace(skipped={**self._skipped, **patched.skipped})
        if self._solv:
            state.remember(self._solv, patched)
        return patched

    def _start(self, solv: SolvFiles) -> None:
        repomd = files.read_file(self._folder / REPOMD_FILE)
        records = parse_repomd(repomd).records
        for type, cache in solv._asdict().items():
            try:
                if type in records and cache.exists():
                    self._targets[type] = self._target(cache, repomd, records[type])
            except (Unpatchable, OSError) as error:
                if type == "primary":  # the others depend on it
                    raise
                self._skipped[type] = str(error)
        if "primary" in self._targets:
            job = Job(self._targets, self._store, self._old_tree, state.last(solv).libsolv)
            self._worker = _InProcess(job) if self._in_process else _Worker(job)
            self._cleanup.callback(self._worker.stop)

    def _target(self, cache: Path, repomd: bytes, record: Record) -> Target:
        opened = self._open(cache, os.O_RDONLY)
        userdata = check_stamp(opened, repomd)
        # A new file each time: the worker of a pull that was killed may still be writing the last.
        path = _draft_path(cache)
        files.remove(path)
        draft = self._open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        self._cleanup.callback(files.remove, path)
        os.fchmod(draft, stat.S_IMODE(cache.stat().st_mode))
        xml_path = self._folder / record.href.rpartition("/")[2]
        xml = self._open(xml_path, os.O_RDONLY) if xml_path.exists() else None
        kind, digest = record.open_checksum or record.checksum
        return Target(cache, opened, userdata, draft, xml, (kind, digest), record.open_size or 0)

    def _open(self, path: Path, flags: int) -> int:
        descriptor = os.open(str(path), flags, 0o600)
        self._cleanup.callback(os.close, descriptor)
        return descriptor


def _install(target: Target, repomd: bytes) -> None:
    stamp(target.draft, repomd)
    _draft_path(target.path).replace(target.path)


def _draft_path(cache: Path) -> Path:
    """Keep the cache's suffix, so that `dnf clean` removes a draft that was left behind."""
    return cache.with_name(f".draft-{cache.name}")


class _InProcess:
    """Does the worker's job in a thread, which saves the memory of a second interpreter."""

    def __init__(self, job: Job) -> None:
        self._socket, theirs = socket.socketpair()
        self._pool = ThreadPoolExecutor(1)
        self._work = self._pool.submit(_patch_from, theirs)
        self.send(job)

    def send(self, message: object) -> None:
        _send(self._socket, message)

    def result(self) -> Patched:
        error = self._work.exception()
        if error:
            raise Unpatchable(f"patching failed ({error!r})")
        return self._work.result()

    def stop(self) -> None:
        """Wait for the thread, which shares descriptors that are about to be closed."""
        self._socket.close()
        self._pool.shutdown()


def _patch_from(connection: socket.socket) -> Patched:
    with connection, connection.makefile("rb") as messages:
        from gitmeta_client.solv.worker import patch

        return patch(messages)


def _send(connection: socket.socket, message: object) -> None:
    with contextlib.suppress(OSError):  # the other side has ended, and its result says how
        connection.sendall(pickle.dumps(message), socket.MSG_NOSIGNAL)


class _Worker:
    """The worker's process. It is fed through a socket, as dnf lets a broken pipe end dnf."""

    def __init__(self, job: Job) -> None:
        roots = [str(Path(each.__path__[0]).parent) for each in (gitmeta_client, gitmeta_format)]
        shared = [fd for it in job.targets.values() for fd in (it.cache, it.draft, it.xml) if fd]
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(WORKER_SECONDS)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _START_WORKER, *roots],
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=shared,
            )
        self.send(job)

    def send(self, message: object) -> None:
        _send(self._socket, message)

    def result(self) -> Patched:
        try:
            output, errors = self._process.communicate(timeout=WORKER_SECONDS)
        except subprocess.TimeoutExpired:
            raise Unpatchable(f"patching took more than {WORKER_SECONDS} seconds") from None
        status = self._process.returncode
        if status:
            last_line = errors.decode("utf-8", "replace").strip().rpartition("\n")[2]
            raise Unpatchable(
                f"patching failed ({f'signal {-status}' if status < 0 else last_line})"
            )
        patched: Patched = pickle.loads(output)
        return patched

    def stop(self) -> None:
        with self._socket, self._process:
            self._process.kill()
