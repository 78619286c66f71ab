"""What a dnf5 run with nothing to do rested on, so that the next one need not start Python.

A memo's mtime is when it expires. Until then, dnf5/before-load replays it, line by line:

    ask REQUEST     put this to dnf5, and keep the reply
    watch PATH      a file or folder, which need not exist
    digest BLAKE2   give up unless the script's arguments, the replies and the files still give this
    tell REQUEST    put this to dnf5
"""

import contextlib
import hashlib
import os
import time
from pathlib import Path
from typing import Dict, Iterable, List, Mapping

from gitmeta_format import files

_LIFE_SECONDS = 86400
_MARGIN_SECONDS = 60  # dnf5 looks at the clock a little later than the script does


class Memo:
    def __init__(self, arguments: List[str]) -> None:
        self._arguments = arguments
        self._started = time.time()
        self._until = self._started + _LIFE_SECONDS
        self._files: Dict[str, str] = {}

    def watch(self, paths: Iterable[Path]) -> None:
        """Call this before reading them, so that a change in between voids the memo."""
        for path in map(str, paths):
            self._files.setdefault(path, _stat_line(path))

    def expire_at(self, moment: float) -> None:
        """A moment already past has had its effect on this run."""
        if moment > self._started:
            self._until = min(self._until, moment - _MARGIN_SECONDS)

    def save(self, path: Path, replies: Mapping[str, bytes], tells: List[str]) -> None:
        if any("\n" in name for name in self._files):
            return
        arguments = os.fsencode("".join(f"{argument}\n" for argument in self._arguments))
        stats = os.fsencode("".join(self._files.values()))
        # b2sum starts in half the time of sha256sum, which loads OpenSSL.
        digest = hashlib.blake2b(arguments + b"".join(replies.values()) + stats).hexdigest()
        lines = [
            *(f"ask {request}" for request in replies),
            *(f"watch {name}" for name in self._files),
            f"digest {digest}",
            *(f"tell {request}" for request in tells),
        ]
        with contextlib.suppress(OSError):  # a cache that is read-only costs only time
            path.parent.mkdir(0o700, parents=True, exist_ok=True)  # a baseurl may hold a password
            with files.temporary(path.parent) as draft:
                draft.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))
                os.utime(str(draft), (self._started, self._until))
                draft.replace(path)


def _stat_line(path: str) -> str:
    """What `stat -Lc '%n %i %.9Z'` prints. No program can change a file and keep its ctime."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return "{} {} {}.{:09}\n".format(path, status.st_ino, *divmod(status.st_ctime_ns, 10**9))
