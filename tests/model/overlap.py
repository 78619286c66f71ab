"""Starting a second command while a first one is between two of its writes."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from gitmeta_format import files
from gitmeta_mirror.fleet import apply
from gitmeta_mirror.store.refs import Refs


def overlapping(first, second, point):
    """Run `second` at that write or download of `first`, until it ends or waits for a lock."""
    main, points, stopped = threading.current_thread(), itertools.count(), threading.Event()
    locked, started = files.locked, []

    @contextlib.contextmanager
    def telling(path, shared=False, wait=True):
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locked(path, shared, wait=False))
            except BlockingIOError:
                if not wait:
                    raise
                if threading.current_thread() is not main and started_second.is_set():
                    stopped.set()
                stack.enter_context(locked(path, shared))
            yield

    def pausing(function):
        def paused(*args, **options):
            if threading.current_thread() is main and next(points) == point:
                start()
                assert stopped.wait(120)
            return function(*args, **options)

        return paused

    def start():
        started_second.set()
        started.append(pool.submit(second))
        started[0].add_done_callback(lambda _: stopped.set())

    started_second = threading.Event()
    with (
        ThreadPoolExecutor(1) as pool,
        mock.patch.object(files, "locked", telling),
        mock.patch.object(files, "write_file", pausing(files.write_file)),
        mock.patch.object(Refs, "write", pausing(Refs.write)),
        mock.patch.object(apply, "secure", pausing(apply.secure)),
    ):
        outcome = first()
        if not started:
            start()
        return outcome, started[0].result(120)
