"""Getting one thing from any of several mirrors, with as much patience as dnf has."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

from gitmeta_format.errors import BadData, DownloadError, GitmetaError, Missing
from gitmeta_mirror.fetch.download import OutOfTime, Throttled, local_path

_Result = TypeVar("_Result")

_MOST_MIRRORS = 100
_FEWEST_TRIES = 4  # librepo asks the same mirrors again until it has failed this often
_LONGEST_PAUSE_SECONDS = 5  # a longer Retry-After is left to the next sync


class WrongFile(BadData):
    """A mirror sent other bytes than were asked for. Behind a balancer, the next try may work."""


def try_in_turn(mirrors: Iterable[str], get: Callable[[str], _Result]) -> _Result:
    """Return what `get` makes of the first mirror that works, or raise one error for them all."""
    queue = deque(list(dict.fromkeys(mirrors))[:_MOST_MIRRORS])
    errors: dict[str, GitmetaError] = {}
    for _ in range(max(len(queue), _FEWEST_TRIES)):
        if not queue:
            break
        mirror = queue.popleft()
        if isinstance(earlier := errors.get(mirror), Throttled):
            time.sleep(earlier.seconds)
        try:
            return get(mirror)
        except (BadData, DownloadError) as error:
            errors[mirror] = error
            if _may_pass(error) and not local_path(mirror):
                queue.append(mirror)
    raise _all_failed(list(errors.values()))


def _may_pass(error: GitmetaError) -> bool:
    if isinstance(error, Throttled):
        return error.seconds <= _LONGEST_PAUSE_SECONDS
    return isinstance(error, DownloadError | WrongFile) and not isinstance(error, OutOfTime)


def _all_failed(errors: list[GitmetaError]) -> GitmetaError:
    """Make one error for all mirrors, of the kind that tells the caller most."""
    if len(errors) == 1:
        return errors[0]
    message = f"all {len(errors)} mirrors failed: " + "; ".join(map(str, errors[:3]))
    if waits := [error.seconds for error in errors if isinstance(error, Throttled)]:
        return Throttled(message, min(waits))
    if any(isinstance(error, BadData) for error in errors):
        return BadData(message)
    return (Missing if isinstance(errors[0], Missing) else DownloadError)(message)
