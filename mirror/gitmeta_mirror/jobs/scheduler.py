"""Running jobs for ever, each in its own thread, at its own interval or when asked."""

import contextlib
import logging
import queue
import random
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gitmeta_format.errors import GitmetaError
from gitmeta_format.text import printable
from gitmeta_mirror.fetch.download import Throttled
from gitmeta_mirror.jobs.polls import Polls, asked_for

_TICK_SECONDS = 0.05  # how soon a request for a poll is noticed
_FIRST_RETRY_SECONDS = 30
_LONGEST_BACKOFF_SECONDS = 3600
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    name: str
    interval: float
    run: Callable[[], "list[Job] | None"]  # it may return further jobs to keep running
    polls: Polls | None = None  # set if the service may ask for a run
    settings: object = None  # a job that is replaced runs at once only if these differ


def backoff(interval: float, failures: int, error: Exception) -> float:
    """Wait little at first, then twice as long each time, and never less than a Retry-After."""
    doubled: float = min(interval, _FIRST_RETRY_SECONDS) * 2 ** min(failures - 1, 20)
    asked = error.seconds if isinstance(error, Throttled) else 0
    return max(asked, min(doubled, max(interval, _LONGEST_BACKOFF_SECONDS)))


def watch(
    jobs: list[Job], stop: threading.Event, reloads: "queue.SimpleQueue[list[Job]] | None" = None
) -> None:
    """Run the jobs until `stop` is set. Each list that arrives in `reloads` replaces them.

    It does not wait for a running job, since a sync that is cut short loses nothing.
    """
    team = _Team()
    team.assign(jobs)
    while not stop.wait(_TICK_SECONDS):
        if reloads and not reloads.empty():
            team.assign(reloads.get())
        polled = {worker: polls for worker in team.workers() if (polls := worker.job.polls)}
        asked = {key for folder in {p.folder for p in polled.values()} for key in asked_for(folder)}
        for worker, polls in polled.items():
            if polls.key in asked:
                worker.wake()
    team.assign([])


class _Team:
    """One worker for each job in a list that may change."""

    def __init__(self) -> None:
        self._workers: dict[str, _JobThread] = {}

    def assign(self, jobs: list[Job]) -> None:
        old = self._workers
        self._workers = {job.name: old.get(job.name) or _JobThread(job) for job in jobs}
        for job in jobs:
            self._workers[job.name].replace(job)
        for name in old.keys() - self._workers.keys():
            old[name].stop()

    def workers(self) -> Iterator["_JobThread"]:
        """Yield every worker, also those of the jobs that other jobs returned."""
        for worker in self._workers.values():
            yield worker
            yield from worker.team.workers()


class _JobThread:
    """The thread that repeats one job."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.team = _Team()
        self._woken = threading.Event()
        self._stopped = threading.Event()
        self._watching = contextlib.ExitStack()
        self._is_watching = False
        threading.Thread(target=self._repeat, name=job.name, daemon=True).start()

    def wake(self) -> None:
        """Have the worker check whether its job is due."""
        self._woken.set()

    def replace(self, job: Job) -> None:
        self.job = job
        self.wake()

    def stop(self) -> None:
        self._stopped.set()
        self.wake()

    def _repeat(self) -> None:
        failures = 0
        while not self._stopped.is_set():
            job = self.job
            self._take_requests(True)
            try:
                self.team.assign(job.run() or [])
                failures, delay = 0, job.interval
            except Exception as error:  # whatever it was, the job must be tried again
                failures += 1
                delay = backoff(job.interval, failures, error)
                foreseen = isinstance(error, GitmetaError | OSError)
                message = "%s: %s; next try in %.0f s"
                _log.error(message, job.name, printable(error), delay, exc_info=not foreseen)
                if isinstance(error, Throttled):  # clients must not override a Retry-After
                    self._take_requests(False)
                    self._wait(job, error.seconds)
                    self._take_requests(True)
                    delay -= error.seconds
            self._wait(job, delay * random.uniform(1, 1.1))  # so that channels drift apart
        self._take_requests(False)
        self.team.assign([])

    def _take_requests(self, willing: bool) -> None:
        if not willing:
            self._watching.close()
            self._is_watching = False
        elif self.job.polls and not self._is_watching:
            with contextlib.suppress(OSError):  # the disk is full; the next run tries again
                self._watching.enter_context(self.job.polls.watched())
                self._is_watching = True

    def _wait(self, last: Job, seconds: float) -> None:
        """Wait until the time is up, a poll is due, or the job has changed or gone."""
        end = time.monotonic() + seconds
        while not self._stopped.is_set() and self.job.settings == last.settings:
            if self._is_watching and self.job.polls and self.job.polls.is_due():
                return
            if not self._woken.wait(max(end - time.monotonic(), 0)) or time.monotonic() >= end:
                return
            self._woken.clear()
