"""Polls on demand: how `gitmeta serve` asks `gitmeta sync --watch` to poll a channel now.

The two processes share these files in the data folder, and nothing else:

polls/RELEASE+CHANNEL.watched  locked by the scheduler for as long as it can poll the channel
polls/RELEASE+CHANNEL.json     which repomd.xml files clients wait for
polls/RELEASE+CHANNEL.lock     guards that file
polls/asked/RELEASE+CHANNEL    exists from a request until the poll that answers it begins
"""

import contextlib
import math
import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from gitmeta_format import files
from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import Data

GAP_SECONDS = 10  # between the starts of two polls on demand
_MOST_REMEMBERED = 32  # repomd.xml files in each stage; real clients wait for one or two


class _Requests(BaseModel):
    """The repomd.xml files that clients have asked for, by SHA-256."""

    waiting: list[str] = []  # for the next poll
    running: list[str] = []  # being looked for
    finished: dict[str, float] = {}  # when the poll that looked for each one ended
    started: float = 0  # when the last poll on demand began


def _rest_of_gap(since: float) -> float:
    """Return how much of the gap is left. A clock that was set back does not prolong it."""
    passed = time.time() - since
    return GAP_SECONDS - passed if 0 <= passed < GAP_SECONDS else 0


def asked_for(polls_folder: Path) -> set[str]:
    """Return the `key` of each channel that a poll is asked for."""
    with contextlib.suppress(OSError):
        return {path.name for path in (polls_folder / "asked").iterdir()}
    return set()


def watched_channels(data: Data) -> list[ChannelName]:
    """List the channels that a scheduler polls, or once did."""
    keys = (path.stem.partition("+") for path in sorted(data.folder.glob("polls/*.watched")))
    return [ChannelName(release, channel) for release, _, channel in keys]


class Polls:
    """The requests to poll one channel."""

    def __init__(self, data: Data, name: ChannelName) -> None:
        self.folder = data.folder / "polls"
        self.key = f"{name.release}+{name.channel}"
        self._asked = self.folder / "asked" / self.key
        self._watched = self.folder / f"{self.key}.watched"
        self._file = self.folder / f"{self.key}.json"

    # The service's side. None of it waits for a poll.

    def ask(self) -> bool:
        """Ask for a poll, and return whether a scheduler is there to make it."""
        with self._state():
            if watched := self._is_watched():
                self._asked.touch()
        return watched

    def ask_for(self, repomd: str) -> int | None:
        """Ask for a poll that looks for the repomd.xml with this SHA-256, unless one just has.

        Return the seconds after which the client should ask again; None if waiting would not help.
        """
        if self._watched.exists():
            with contextlib.suppress(OSError), self._state() as state:
                if self._is_watched():
                    seconds = self._join(state, repomd)
                    if repomd in state.waiting:
                        self._save(state)  # first: a poll that cannot be noted would keep no gap
                        self._asked.touch()
                    return seconds
        return None

    def _join(self, state: _Requests, repomd: str) -> int | None:
        if _rest_of_gap(state.finished.get(repomd, 0)):
            return None
        if repomd in state.running:
            return 1
        if repomd not in state.waiting:
            state.waiting = [*state.waiting, repomd][-_MOST_REMEMBERED:]
        return math.ceil(_rest_of_gap(state.started)) or 1

    def _is_watched(self) -> bool:
        """Test the scheduler's lock. The caller holds the state's, so no other test is seen."""
        try:
            with files.locked(self._watched, wait=False):
                return False
        except BlockingIOError:
            return True

    # The scheduler's side.

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Let clients know, for the length of the block, that their requests will be answered."""
        self._asked.parent.mkdir(parents=True, exist_ok=True)
        with files.locked(self._watched, shared=True):
            yield

    def is_due(self) -> bool:
        """Whether a poll is asked for, and the last one began long enough ago."""
        return self._asked.exists() and not _rest_of_gap(self._read().started)

    @contextlib.contextmanager
    def polling(self) -> Iterator[frozenset[str]]:
        """Wrap any poll of the channel. It yields what clients wait for, and then tells them."""
        wanted: list[str] = []
        with self._despite_full_disk(), self._state() as state:
            wanted = state.running = [*state.running, *state.waiting]  # also what a crash left
            state.waiting = []
            if self._asked.exists():
                state.started = time.time()
                files.remove(self._asked)
        try:
            yield frozenset(wanted)
        finally:
            with self._despite_full_disk(), self._state() as state:
                recent = {key: at for key, at in state.finished.items() if _rest_of_gap(at)}
                state.finished = recent | dict.fromkeys(wanted, time.time())
                state.running = [repomd for repomd in state.running if repomd not in wanted]

    @contextlib.contextmanager
    def _despite_full_disk(self) -> Iterator[None]:
        """Drop the requests if they cannot be updated, so that no client waits for them."""
        try:
            yield
        except OSError:
            with contextlib.suppress(OSError):
                files.remove(self._asked)
                files.remove(self._file)

    def _read(self) -> _Requests:
        try:
            return _Requests.model_validate_json(self._file.read_bytes())
        except (OSError, ValidationError):
            return _Requests()

    @contextlib.contextmanager
    def _state(self) -> Iterator[_Requests]:
        """Lock the state, and save it afterwards if the block has changed it."""
        with files.locked(self.folder / f"{self.key}.lock"):
            state = self._read()
            before = state.model_copy(deep=True)
            yield state
            if state != before:
                self._save(state)

    def _save(self, state: _Requests) -> None:
        files.write_file(self._file, state.model_dump_json().encode())
