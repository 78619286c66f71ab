"""Running jobs for ever, each at its own interval and in its own thread."""

import logging
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass

from gitmeta_format.errors import GitmetaError
from gitmeta_format.names import ChannelName
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.download import Throttled
from gitmeta_mirror.jobs.driver import Outcome, SyncOptions
from gitmeta_mirror.jobs.replica import follow, primary_channels
from gitmeta_mirror.jobs.sync import sync
from gitmeta_mirror.settings import DEFAULT_INTERVAL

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
    return Job(str(name), interval, lambda: _report(name, sync(data, name, options)))


def replica_job(data: Data, only: ChannelName | None, options: SyncOptions) -> Job:
    """It keeps one more job running for each channel that the primary has."""
    interval = data.settings.server.primary_interval
    listed: dict[ChannelName, bool] = {}
    running: dict[ChannelName, threading.Event] = {}

    def follow_job(name: ChannelName) -> Job:
        return Job(str(name), interval, lambda: _report(name, follow(data, listed, name, options)))

    def look() -> None:
        nonlocal listed
        listed = primary_channels(data)
        wanted = {only} if only else set(listed)
        for name in running.keys() - wanted:
            _log.warning("%s: the primary no longer lists it; it stays here as it is", name)
            running.pop(name).set()
        for name in wanted - running.keys():
            running[name] = threading.Event()
            _start(follow_job(name), running[name])

    return Job("primary", interval, look)


def _report(name: ChannelName, outcome: Outcome) -> None:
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
        _start(job, stop)
    stop.wait()


def _start(job: Job, stop: threading.Event) -> None:
    threading.Thread(target=_repeat, args=(job, stop), name=job.name, daemon=True).start()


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
