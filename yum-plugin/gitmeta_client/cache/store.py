"""The client's git store: the loose objects of one commit, and no history."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterable, Iterator, Optional

from gitmeta_format import files
from gitmeta_format.errors import BadData, GitmetaError
from gitmeta_format.limits import MIB
from gitmeta_format.tree import ReadObject

_REF = "refs/heads/current"
_OBJECT_BYTES = 32 * MIB  # well above a shard; git refuses to inflate anything larger


class Store:
    def __init__(self, folder: Path) -> None:
        self._git_dir = folder / "git"
        self.incoming = folder / "incoming"  # downloaded packs, kept until they have been used

    @property
    def current(self) -> Optional[str]:
        """The last commit that was verified."""
        return files.read_file(self._git_dir / _REF).decode("latin-1").strip() or None

    def _git(self, *args: str, **streams: Any) -> "subprocess.Popen[bytes]":
        # A fresh environment, so that none of the user's configuration, hooks or GIT_* applies.
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_DIR": str(self._git_dir),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ALLOC_LIMIT": str(_OBJECT_BYTES),
        }
        try:
            return subprocess.Popen(
                ["git", "-c", "core.looseCompression=1", *args], env=env, **streams
            )
        except FileNotFoundError:
            raise GitmetaError("the git program is not installed") from None

    def _run(self, *args: str, feed: Iterable[bytes] = ()) -> None:
        with tempfile.TemporaryFile() as log:
            git = self._git(*args, stdin=subprocess.PIPE, stdout=log, stderr=log)
            assert git.stdin
            try:
                with contextlib.suppress(BrokenPipeError), git.stdin as pipe:  # git has said why
                    pipe.writelines(feed)
            finally:
                git.wait()
            if git.returncode:
                log.seek(0)
                cause = " ".join(log.read(400).decode(errors="replace").split())
                raise BadData(f"git {args[0]} failed: {cause}")

    def unpack(self, commit: str, pack: Iterable[bytes]) -> None:
        """Add the objects of a pack that ends at `commit`. Nothing is trusted for being here."""
        for name in ("objects", "refs"):
            (self._git_dir / name).mkdir(parents=True, exist_ok=True)
        files.write_file(self._git_dir / "HEAD", f"ref: {_REF}\n".encode())
        files.write_file(self._git_dir / "config", b"[core]\n\tbare = true\n")
        self._cut_history(commit, *filter(None, [self.current]))
        self._run("unpack-objects", "-q", "--strict", feed=pack)

    def _cut_history(self, *commits: str) -> None:
        files.write_file(self._git_dir / "shallow", "".join(f"{id}\n" for id in commits).encode())

    @contextlib.contextmanager
    def reader(self) -> Iterator[ReadObject]:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with self._git("cat-file", "--batch", **pipes) as git:

            def read(id: str, kind: str) -> bytes:
                assert git.stdin and git.stdout
                with contextlib.suppress(BrokenPipeError):
                    os.write(git.stdin.fileno(), f"{id}\n".encode())
                header = git.stdout.readline().split()
                if header[1:2] == [kind.encode()] and int(header[2]) <= _OBJECT_BYTES:
                    data = git.stdout.read(int(header[2]))
                    if git.stdout.read(1) == b"\n":
                        return data
                raise BadData(f"the {kind} {id} is missing, damaged or too large")

            yield read

    def keep(self, commit: str) -> None:
        """Make a verified commit the current one, and drop all else."""
        files.write_file(self._git_dir / _REF, f"{commit}\n".encode())
        self.drop_unverified()
        self.drop_incoming()

    def drop_unverified(self) -> None:
        current = self.current
        if current is None:
            self.wipe()
            return
        self._cut_history(current)
        files.remove(self._git_dir / "shallow.lock")  # ours is the only git that runs here
        with contextlib.suppress(BadData):  # a damaged store shows at its next use
            self._run("prune", "--expire=now")

    def drop_incoming(self) -> None:
        shutil.rmtree(str(self.incoming), ignore_errors=True)

    def is_damaged(self) -> bool:
        if self.current is None:
            return False
        try:
            self._run("fsck", "--no-dangling", "--no-progress")
        except BadData:
            return True
        return False

    def wipe(self) -> None:
        files.remove(self._git_dir / _REF)  # first, so that a crash leaves an empty store
        shutil.rmtree(str(self._git_dir), ignore_errors=True)
