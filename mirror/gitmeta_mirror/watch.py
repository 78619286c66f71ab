"""Running jobs for ever, each at its own interval and in its own thread."""

import functools
import logging
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass

from gitmeta_format.errors import GitmetaError
from gitmeta_format.names import ChannelName
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.download import Throttled
from gitmeta_mirror.settings import DEFAULT_INTERVAL
from gitmeta_mirror.sync import SyncOptions, sync

_FIRST_RETRY_SECONDS = 30
_LONGEST_BACKOFF_SECONDS = 3600
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    name: str
    interval: float
    run: Callable[[], None]


def channel_job(data: Data, name: ChannelName, options: SyncOptions) -> Job:
    settings = data.settings.channel(name)
    interval = settings.interval if settings else DEFAULT_INTERVAL
    return Job(str(name), interval, functools.partial(_sync, data, name, options))


def _sync(data: Data, name: ChannelName, options: SyncOptions) -> None:
    outcome = sync(data, name, options)
    for warning in outcome.warnings:
        _log.warning("%s: %s", name, printable(warning))
    if outcome.state == "new":
        _log.info("%s: snapshot %s: %s", name, outcome.snapshot.id[:12], outcome.snapshot.summary)


def backoff(interval: float, failures: int, error: Exception) -> float:
    """Soon at first, then twice as long each time, and never before upstream's Retry-After."""
    doubled: float = min(interval, _FIRST_RETRY_SECONDS) * 2 ** min(failures - 1, 20)
    asked = error.seconds if isinstance(error, Throttled) else 0
    return max(asked, min(doubled, max(interval, _LONGEST_BACKOFF_SECONDS)))


def watch(jobs: list[Job], stop: threading.Event) -> None:
    """Returns as soon as `stop` is set. A sync that is cut short loses nothing."""
    for job in jobs:
        threading.Thread(target=_repeat, args=(job, stop), name=job.name, daemon=True).start()
    stop.wait()


def _repeat(job: Job, stop: threading.Event) -> None:
    failures = 0
    while not stop.is_set():
        try:
            job.run()
            failures, delay = 0, job.interval
        except Exception as error:  # whatever it was, the channel must be tried again
            failures += 1
            delay = backoff(job.interval, failures, error)
            foreseen = isinstance(error, GitmetaError | OSError)
            message = "%s: %s; next try in %.0f s"
            _log.error(message, job.name, printable(error), delay, exc_info=not foreseen)
        stop.wait(delay * random.uniform(1, 1.1))  # so that channels drift apart
